"""A layer of Gaussian radial basis functions."""

from typing import Self

import torch
from torch import Tensor, nn

from vvtorch import ops
from vvtorch.parts import Part


class GaussianRBF(Part):
    """`Σₖ weightₖ · exp(−|x − centreₖ|² / 2·widthₖ²)`, with learnable centres (K, D), widths and weights."""

    def __init__(self, centres: Tensor, width: float, outputs: int = 1) -> None:
        super().__init__()
        self.centres = nn.Parameter(centres.detach().clone())
        self.log_width = nn.Parameter(centres.new_full((len(centres),), width).log())
        self.weight = nn.Parameter(centres.new_ones(len(centres), outputs))

    def basis(self, vectors: Tensor) -> Tensor:
        """(..., D) to the value of each basis function, (..., K)."""
        values = ops.gaussian_rbf(vectors.reshape(-1, vectors.shape[-1]), self.centres, self.log_width.exp())
        return values.view(*vectors.shape[:-1], len(self.centres))

    def forward(self, vectors: Tensor) -> Tensor:
        """(..., D) to (..., outputs)."""
        return self.basis(vectors) @ self.weight

    @torch.no_grad()
    def fit(self, vectors: Tensor, targets: Tensor, ridge: float = 0.0) -> Self:
        """Set the weights so that vectors (N, D) give targets (N, outputs), by least squares."""
        self.weight.copy_(ops.coefficients(targets.T, self.basis(vectors).T, ridge=ridge).T)
        return self
