"""Flow files: Middlebury's `.flo`, and KITTI's 16-bit `.png`. Unknown flow is NaN in a tensor."""

import os
import struct
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from vvtorch.errors import UnreadableError
from vvtorch.ops.arguments import expect

MAX_PIXELS = 100_000_000
"""A file that claims more is refused before it is decoded."""

_FLO_HEADER = struct.Struct("<4sii")
_FLO_TAG = b"PIEH"
_FLO_LIMIT, _FLO_UNKNOWN = 1e9, 1e10
"""Middlebury reads any flow beyond the first as unknown, and writes the second."""

_PNG_HEADER = struct.Struct(">8s8xIIBB")
_PNG_TAG = b"\x89PNG\r\n\x1a\n"
_PNG_RGB = 2
_KITTI_STEPS, _KITTI_ZERO = 64, 1 << 15
"""KITTI keeps `flow · 64 + 32768` in red and green, and 1 in blue where the flow is known."""


def read_flow(path: str | os.PathLike[str]) -> Tensor:
    """Read a Middlebury `.flo` or a KITTI `.png`.

    Args:
        path: the file, whose suffix tells the format.

    Returns:
        Float32 (2, H, W), x then y, with NaN where the file marks the flow unknown.

    Raises:
        UnreadableError: if the file is missing, damaged or of another kind.
    """
    path = Path(path)
    try:
        flow, known = _read_flo(path) if _is_flo(path) else _read_kitti(path)
    except OSError as error:
        raise UnreadableError(f"{path}: {error.strerror or error}") from None
    except ValueError as error:
        raise UnreadableError(f"{path}: {error}") from None
    return flow.masked_fill(~known, torch.nan).contiguous()


def write_flow(path: str | os.PathLike[str], flow: Tensor, valid: Tensor | None = None) -> None:
    """Write a Middlebury `.flo` or a KITTI `.png`, whole or not at all.

    Args:
        path: the file, whose suffix tells the format.
        flow: (2, H, W). A `.png` rounds it to 1/64 pixel, and refuses flow beyond ±512.
        valid: boolean (1, H, W). Outside it, and wherever it is not finite, the flow is written as unknown.
    """
    path = Path(path)
    expect("flow", flow, "2, H, W")
    if not flow.numel():
        raise ValueError(f"flow has shape {tuple(flow.shape)}; expected at least one pixel")
    flow = flow.detach().cpu().float()
    known = flow.isfinite().all(0, keepdim=True)
    if valid is not None:
        expect("valid", valid, f"1, {flow.shape[1]}, {flow.shape[2]}", boolean=True)
        known &= valid.cpu()
    write = _write_flo if _is_flo(path) else _write_kitti
    if not path.parent.is_dir():
        raise FileNotFoundError(f"{path}: its folder does not exist")
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, "draft" + path.suffix.lower())
        write(draft, flow, known)
        draft.replace(path)


def _is_flo(path: Path) -> bool:
    if path.suffix.lower() not in (".flo", ".png"):
        raise ValueError(f"the suffix is {path.suffix!r}; expected '.flo', or '.png' for KITTI's format")
    return path.suffix.lower() == ".flo"


def _header(path: Path, layout: struct.Struct, tag: bytes) -> list[int]:
    """The numbers after the file's tag, which begin with its width and height."""
    with path.open("rb") as file:
        start = file.read(layout.size)
    if len(start) < layout.size or not start.startswith(tag):
        raise ValueError(f"not a {path.suffix} file")
    _, width, height, *rest = layout.unpack(start)
    if min(width, height) < 1 or width * height > MAX_PIXELS:
        raise ValueError(f"it claims {width}×{height} pixels; expected from 1 to {MAX_PIXELS:,}")
    return [width, height, *rest]


def _read_flo(path: Path) -> tuple[Tensor, Tensor]:
    width, height = _header(path, _FLO_HEADER, _FLO_TAG)
    size = path.stat().st_size
    expected = _FLO_HEADER.size + 2 * 4 * width * height
    if size != expected:
        raise ValueError(f"it has {size:,} bytes; expected {expected:,} for {width}×{height} pixels")
    values = np.fromfile(path, "<f4", offset=_FLO_HEADER.size).astype(np.float32, copy=False)
    flow = torch.from_numpy(values).view(height, width, 2).permute(2, 0, 1)
    return flow, (flow.abs() <= _FLO_LIMIT).all(0, keepdim=True)


def _write_flo(path: Path, flow: Tensor, known: Tensor) -> None:
    values = flow.masked_fill(~known, _FLO_UNKNOWN).permute(1, 2, 0).numpy().astype("<f4")
    path.write_bytes(_FLO_HEADER.pack(_FLO_TAG, flow.shape[2], flow.shape[1]) + values.tobytes())


def _read_kitti(path: Path) -> tuple[Tensor, Tensor]:
    from kornia.io import ImageLoadType, load_image  # Pillow cuts 16-bit colour to 8 bits.

    _, _, bits, colour = _header(path, _PNG_HEADER, _PNG_TAG)
    if (bits, colour) != (16, _PNG_RGB):
        raise ValueError("not a KITTI flow; expected a PNG of three 16-bit channels")
    try:
        pixels = load_image(path, ImageLoadType.UNCHANGED).float()
    except ValueError:
        raise ValueError("the PNG is damaged") from None
    return (pixels[:2] - _KITTI_ZERO) / _KITTI_STEPS, pixels[2:3] > 0


def _write_kitti(path: Path, flow: Tensor, known: Tensor) -> None:
    from kornia.io import write_image

    flow = flow.masked_fill(~known, 0)
    steps = (flow * _KITTI_STEPS).round() + _KITTI_ZERO
    if steps.min() < 0 or steps.max() >= 2 * _KITTI_ZERO:
        raise ValueError(f"flow reaches {flow.abs().max():g} pixels; expected under 512 in a .png (a .flo holds any)")
    write_image(path, torch.cat([steps, known]).to(torch.uint16))
