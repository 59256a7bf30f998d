"""Points that somebody placed on photos."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from vvtorch.errors import DataError
from vvtorch.files import replacing


def read_points(path: Path) -> dict[str, Tensor]:
    """Each file's points (K, 2 or 3), in its pixels, from an .npz with the arrays `files` and `points`."""
    arrays = _arrays(path)
    return dict(zip(arrays["files"].tolist(), torch.from_numpy(arrays["points"]).float(), strict=True))


def write_points(path: Path, points: Mapping[str, Tensor]) -> None:
    """Write what `read_points` reads, whole or not at all."""
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, files=np.array(list(points)), points=torch.stack(list(points.values())).numpy())


def read_fiducials(root: Path, file: str) -> Tensor:
    """The 30 points (30, 2) that CFP's authors placed on a profile, in its pixels. `file` is its `Record.file`."""
    path = (root / file.replace("/Images/", "/Fiducials/")).with_suffix(".txt")
    try:
        return torch.from_numpy(np.loadtxt(path, delimiter=",", dtype=np.float32))
    except (OSError, ValueError):
        raise DataError(f"{path}: expected a text file with a point's x,y on each line") from None


def read_lines(path: Path) -> list[list[int]]:
    """Pairs of point indices: the file's array `lines`, or else each point with its nearest neighbour."""
    arrays = _arrays(path)
    if "lines" in arrays:
        return arrays["lines"].tolist()
    mean = torch.from_numpy(arrays["points"][..., :2]).float().mean(0)
    nearest = torch.cdist(mean, mean).fill_diagonal_(torch.inf).argmin(1).tolist()
    return [list(line) for line in sorted({tuple(sorted(pair)) for pair in enumerate(nearest)})]


def _arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
    except (OSError, ValueError, TypeError, EOFError) as error:
        raise DataError(f"{path}: {getattr(error, 'strerror', None) or 'not an .npz of plain arrays'}") from None
    files, points = (arrays.get(name, np.empty(0)) for name in ("files", "points"))
    if points.ndim != 3 or files.shape != points.shape[:1]:
        raise DataError(f"{path}: expected the arrays `files` (N,) and `points` (N, K, 2 or 3)")
    return arrays
