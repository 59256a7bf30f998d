"""Linear classes: a vector as a combination of prototypes (Beymer & Poggio, §4.1)."""

import math

import torch
from torch import Tensor

from vvtorch.ops.arguments import expect, expect_same, flatten, leading
from vvtorch.ops.chunking import chunk_size, in_chunks
from vvtorch.ops.precision import no_autocast, wide


@no_autocast
def coefficients(
    novel: Tensor, prototypes: Tensor, *, ridge: float = 0.0, rank: int | None = None, weights: Tensor | None = None
) -> Tensor:
    """The coefficients (..., N) that best rebuild `novel` (..., D) from `prototypes` (N, D): eq. 6.

    They minimise `Σ weights · (novel − α @ prototypes)² + ridge · |α|²`, and are the shortest that do, so
    duplicate prototypes share one coefficient. `rank` keeps only that many principal axes of the
    prototypes. `weights` (..., D) may be boolean; a pixel of weight zero is ignored, even if it is NaN.
    """
    expect("novel", novel, "..., D")
    expect("prototypes", prototypes, "N, D")
    expect_same(1, novel=novel, prototypes=prototypes, weights=weights)
    _expect_settings(ridge, rank)
    dtype = wide(novel, prototypes)
    vectors, basis = novel.to(dtype), prototypes.to(dtype)
    axes = None if rank is None or rank >= len(basis) else _principal_axes(basis, rank)
    basis = basis if axes is None else axes.T @ basis
    if weights is None:
        fitted = vectors @ _pseudoinverse(basis, ridge)
    else:
        fitted = _weighted(vectors, basis, weights.to(dtype), ridge)
    return (fitted if axes is None else fitted @ axes.T).to(novel.dtype)


@no_autocast
def transfer(
    novel: Tensor,
    standard: Tensor,
    virtual: Tensor,
    *,
    ridge: float = 0.0,
    rank: int | None = None,
    weights: Tensor | None = None,
) -> Tensor:
    """Rebuild each vector at the virtual pose (eq. 8), with the options of `coefficients`.

    novel: (..., D). standard: (N, D) and virtual: (N, E), the same prototypes at both poses. Returns (..., E).
    """
    expect("standard", standard, "N, D")
    expect("virtual", virtual, "N, E")
    if len(virtual) != len(standard):
        raise ValueError(f"virtual has {len(virtual)} prototypes; expected {len(standard)}, like standard")
    fitted = coefficients(novel, standard, ridge=ridge, rank=rank, weights=weights)
    return fitted @ virtual.to(fitted.dtype)


@no_autocast
def leave_one_out(prototypes: Tensor, *, ridge: float = 0.0) -> Tensor:
    """(N, N): in row i, the coefficients that rebuild prototype i from the others. The diagonal is zero.

    All N fits come from one factorisation. `leave_one_out(standard) @ virtual` is every held-out `transfer`.
    """
    expect("prototypes", prototypes, "N, D")
    _expect_settings(ridge, None)
    basis = _augmented(prototypes.to(wide(prototypes)), ridge)
    inverse = _pseudoinverse(basis, 0)
    eye = torch.eye(len(basis), dtype=basis.dtype, device=basis.device)
    # A prototype that the others span is read from the null space; any other, from the inverse Gram matrix.
    null = eye - basis @ inverse
    spanned = null.diagonal()[:, None] > math.sqrt(torch.finfo(basis.dtype).eps)
    rows = torch.where(spanned, null, inverse.T @ inverse)
    return (eye - rows / rows.diagonal()[:, None]).to(prototypes.dtype)


def _expect_settings(ridge: float, rank: int | None) -> None:
    if not ridge >= 0:
        raise ValueError(f"ridge is {ridge}; expected zero or more")
    if rank is not None and rank < 1:
        raise ValueError(f"rank is {rank}; expected at least 1")


def _augmented(basis: Tensor, ridge: float) -> Tensor:
    """Ridge regression is least squares with one more equation for each coefficient."""
    if not ridge:
        return basis
    eye = torch.eye(basis.shape[-2], dtype=basis.dtype, device=basis.device) * math.sqrt(ridge)
    return torch.cat([basis, eye.expand(*basis.shape[:-1], -1)], -1)


def _pseudoinverse(basis: Tensor, ridge: float) -> Tensor:
    """(..., D, N), for a basis (..., N, D). `torch.linalg.pinv` would need D × D memory for its gradient."""
    rows = _augmented(basis, ridge)
    count, length = rows.shape[-2:]
    if count > length:
        return _pseudoinverse(rows.mT, 0).mT
    # A NaN would fail the factorisation for the whole batch. It still reaches its own result, below.
    triangle = torch.linalg.qr(rows.detach().mT, mode="r").R.nan_to_num(0, 0, 0)
    _, values, axes = torch.linalg.svd(triangle)
    kept = values > values[..., :1] * (2 * torch.finfo(rows.dtype).eps * max(count, math.sqrt(length)))
    whiten = axes / values.where(kept, torch.inf)[..., None]
    # The whitened rows are orthonormal, so their normal equations are harmless, and they carry the gradient.
    white = whiten @ rows
    gram = white @ white.mT + (~kept).diag_embed()
    return (torch.linalg.solve_ex(gram, whiten).result.mT @ white[..., : basis.shape[-1]]).mT


def _weighted(vectors: Tensor, basis: Tensor, weights: Tensor, ridge: float) -> Tensor:
    used = weights > 0
    root = weights.where(used, 1).sqrt() * (weights * 0 + used)
    vectors = vectors.where(used, 0) * root
    if weights.ndim == 1:
        return vectors @ _pseudoinverse(basis * root, ridge)
    batch = leading(1, novel=vectors, weights=weights)

    def fit(vectors: Tensor, root: Tensor) -> list[Tensor]:
        return [(vectors[:, None] @ _pseudoinverse(basis * root[:, None], ridge))[:, 0]]

    size = chunk_size(basis.numel(), basis.device, 1 << 21)
    return in_chunks(fit, size, flatten(vectors, batch, 1), flatten(root, batch, 1))[0].view(*batch, len(basis))


def _principal_axes(basis: Tensor, rank: int) -> Tensor:
    """(N, rank): the leading left singular vectors, up to a rotation among themselves."""
    gram = basis.double() @ basis.double().T
    values, vectors = torch.linalg.eigh(gram.detach())
    kept, dropped = vectors[:, -rank:], vectors[:, :-rank]
    # eigh's own gradient is infinite at the equal eigenvalues of duplicate prototypes. The span of the kept
    # axes depends only on the gaps between kept and dropped ones, so only those are differentiated.
    gap = values[-rank:] - values[:-rank, None]
    turn = (dropped.T @ (gram - gram.detach()) @ kept) / gap.where(gap > 1e-12 * values[-1], torch.inf)
    return (kept + dropped @ turn).to(basis.dtype)
