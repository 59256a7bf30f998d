"""The 1998 paper's closing conjecture: viewspace interpolation with a better front end and better modules."""

from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch import ops
from vvtorch.faces import Faces
from vvtorch.recognition.base import Recognizer
from vvtorch.recognition.patches.base import Patches
from vvtorch.recognition.patches.halves import PATCHES

_WIDTHS = (0.5, 1.0, 2.0, 4.0)


class RegionalViewspace(Recognizer):
    """Decides from the responses of RBF modules alone, with a module for each reference face in each region.

    Args:
        front: Gives pose-normalised patches.
        regions: A divisor of their number.
        width: Of the Gaussians, in mean distances between views. By default each region learns its own.
        negatives: Train each module to give 0 on the other reference faces.
        whiten: Decorrelate each region's responses. Like the widths, that is fitted on held-out views.
        with_modules: Without them, the regions are compared as they are. That is the control for what the modules add.
    """

    centres: Tensor
    widths: Tensor
    weights: Tensor
    mean: Tensor

    def __init__(
        self,
        front: Patches,
        regions: int = PATCHES,
        width: float | None = None,
        *,
        negatives: bool = True,
        whiten: bool = True,
        with_modules: bool = True,
    ) -> None:
        super().__init__()
        if regions < 1 or PATCHES % regions:
            raise ValueError(f"regions is {regions}; expected a divisor of {PATCHES}")
        self.front = front
        self.regions = regions
        self.width = width
        self.negatives = negatives
        self.whiten = whiten
        self.with_modules = with_modules

    @torch.no_grad()
    def fit(self, examples: Faces) -> Self:
        people, views = examples.pose.shape[:2]
        centres = self._regions(examples.flatten())
        eye = torch.eye(people * views, device=centres.device, dtype=centres.dtype)
        targets = eye[:people, :people].repeat_interleave(views, 0)
        choices = centres.new_tensor([self.width] if self.width else _WIDTHS)
        widths = choices[:, None, None] * torch.cdist(centres, centres).mean((1, 2))[:, None]
        gram = ops.gaussian_rbf(centres, centres, widths)
        # Without negative examples, a module's equations hold only its own face's views.
        system = gram if self.negatives else gram * (targets @ targets.T)
        inverse = torch.linalg.inv(system + eye * (0.3 * (1 - gram.mean((2, 3), keepdim=True))))
        weights = inverse @ targets
        # What each view would have given had it been left out, from the one factorisation.
        own = targets - weights / inverse.diagonal(dim1=2, dim2=3)[..., None]
        held_out = own if self.negatives else torch.where(targets > 0, own, gram @ weights)
        best = (held_out - targets).square().mean((2, 3)).argmin(0)
        region = torch.arange(self.regions, device=eye.device)
        widths = widths[best, region]
        weights = weights[best, region]
        held_out = held_out[best, region]
        if self.whiten:
            errors = held_out - targets @ (targets.T @ held_out / views)
            variances, axes = torch.linalg.eigh(errors.mT @ errors / len(eye))
            whiten = axes * (variances + variances.mean(1, keepdim=True) + 1e-12).rsqrt()[:, None]
            weights = weights @ whiten
            held_out = held_out @ whiten
        state = {"centres": centres, "widths": widths, "weights": weights, "mean": held_out.mean(1, keepdim=True)}
        for name, value in state.items():
            self.register_buffer(name, value)
        return self

    def describe(self, faces: Faces) -> Tensor:
        responses = self._regions(faces)
        if self.with_modules:
            responses = ops.gaussian_rbf(responses, self.centres, self.widths) @ self.weights - self.mean
        return F.normalize(responses, dim=2).transpose(0, 1).flatten(1) / self.regions**0.5

    def _regions(self, faces: Faces) -> Tensor:
        """Unit vectors (regions, N, D)."""
        vectors = self.front.regional(faces).flatten(1).unflatten(1, (self.regions, -1))
        return F.normalize(vectors, dim=2).transpose(0, 1)
