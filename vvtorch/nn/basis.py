"""Ways to write a vector as a combination of prototypes (Beymer & Poggio, §4.1 and Appendix A)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch import ops
from vvtorch.parts import Part

_RIDGES = (0.03, 0.1, 0.3, 1.0, 3.0)
_FIRM = 10.0


class LinearBasis(Part):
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


class CrossValidatedBasis(LinearBasis):
    """Combinations whose coefficients sum to 1, with the ridge under which the others best rebuild each prototype."""

    def __init__(self) -> None:
        super().__init__()

    def forward(self, novel: Tensor, prototypes: Tensor) -> Tensor:
        mean = prototypes.mean(0)
        ridge, _ = self._best(prototypes)
        coefficients = ops.coefficients(novel - mean, prototypes - mean, ridge=ridge)
        return coefficients + (1 - coefficients.sum(1, keepdim=True)) / len(prototypes)

    def held_out(self, prototypes: Tensor) -> Tensor:
        return self._best(prototypes)[1]

    def _best(self, prototypes: Tensor) -> tuple[float, Tensor]:
        """The ridge, and the held-out coefficients (N, N) under it."""
        centred = prototypes - prototypes.mean(0)
        # A long constant column makes the coefficients sum to 1, or the others would rebuild each one exactly.
        variance = _variance(prototypes).item()
        bordered = F.pad(centred, (0, 1), value=_FIRM * variance**0.5)
        fits = {share * variance: ops.leave_one_out(bordered, ridge=share * variance) for share in _RIDGES}
        return min(fits.items(), key=lambda fit: float((fit[1] @ centred - centred).detach().square().sum()))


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
