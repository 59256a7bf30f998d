"""Ways to write a vector as a combination of prototypes (Beymer & Poggio, §4.1 and Appendix A)."""

import torch
from torch import Tensor, nn

from vvtorch import ops


class LinearBasis(nn.Module):
    """Eq. 6, by least squares. `ridge` is a share of the prototypes' variance, so that it suits any units."""

    def __init__(self, ridge: float = 0.0) -> None:
        super().__init__()
        self.ridge = ridge

    def forward(self, novel: Tensor, prototypes: Tensor) -> Tensor:
        """The coefficients (B, N) of vectors (B, D), among prototypes (N, D)."""
        return ops.coefficients(novel, prototypes, ridge=self._ridge(prototypes))

    def held_out(self, prototypes: Tensor) -> Tensor:
        """(N, N): the coefficients of each prototype among the others."""
        return ops.leave_one_out(prototypes, ridge=self._ridge(prototypes))

    def _ridge(self, prototypes: Tensor) -> float:
        return self.ridge and self.ridge * _variance(prototypes).item()


class RegularizationNetwork(LinearBasis):
    """Eq. 19: coefficients G† g(x), from Gaussians on the prototypes that are `width` of their spread wide."""

    def __init__(self, width: float = 2.0, ridge: float = 1e-3) -> None:
        super().__init__(ridge)
        self.width = width

    def forward(self, novel: Tensor, prototypes: Tensor) -> Tensor:
        return self._gaussians(novel, prototypes) @ self._inverse(prototypes)

    def held_out(self, prototypes: Tensor) -> Tensor:
        inverse = self._inverse(prototypes)
        return (-inverse / inverse.diagonal()[:, None]).fill_diagonal_(0)

    def _gaussians(self, vectors: Tensor, prototypes: Tensor) -> Tensor:
        return ops.gaussian_rbf(vectors, prototypes, self.width * (_variance(prototypes) + 1e-12).sqrt())

    def _inverse(self, prototypes: Tensor) -> Tensor:
        gram = self._gaussians(prototypes, prototypes)
        return torch.linalg.pinv(gram + self.ridge * torch.ones_like(gram[0]).diag(), hermitian=True)


def _variance(prototypes: Tensor) -> Tensor:
    return prototypes.detach().var(0, correction=0).sum()
