"""Points that somebody placed on photos."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from vvtorch.errors import DataError


def read_points(path: Path) -> dict[str, Tensor]:
    """Each file's points (K, 2 or 3), in its pixels, from an .npz with the arrays `files` and `points`."""
    arrays = _arrays(path)
    return dict(zip(arrays["files"].tolist(), torch.from_numpy(arrays["points"]).float(), strict=True))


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
