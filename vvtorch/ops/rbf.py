"""Gaussian radial basis functions (Duvdevani-Bar et al., §2; Beymer & Poggio, Appendix A)."""

import torch
from torch import Tensor

from vvtorch.ops.arguments import expect, expect_same, leading
from vvtorch.ops.precision import no_autocast, wide


@no_autocast
def gaussian_rbf(vectors: Tensor, centres: Tensor, width: Tensor | float) -> Tensor:
    """`exp(−|vector − centre|² / 2·width²)`, (..., P, K), for vectors (..., P, D) and centres (..., K, D).

    `width` is one number, or one for each centre (..., K).
    """
    expect("vectors", vectors, "..., P, D")
    expect("centres", centres, "..., K, D")
    expect_same(1, vectors=vectors, centres=centres)
    leading(2, vectors=vectors, centres=centres)
    # Distances come from one matrix product. Moving the origin to the centres keeps it from cancelling.
    origin = centres.detach().to(wide(vectors, centres)).mean(-2, keepdim=True)
    x, c = vectors - origin, centres - origin
    squared = x.square().sum(-1, keepdim=True) + c.square().sum(-1)[..., None, :] - 2 * x @ c.mT
    if isinstance(width, Tensor) and width.ndim:
        width = width[..., None, :]
    return torch.exp(squared.clamp_min(0) / (-2 * width**2)).to(vectors.dtype)
