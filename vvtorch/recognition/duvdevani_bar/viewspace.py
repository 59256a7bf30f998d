"""Viewspace interpolation, as Duvdevani-Bar, Edelman, Howell and Buxton (1998) describe it."""

import math
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vvtorch import ops
from vvtorch.faces import Faces
from vvtorch.nn.light import to_grey
from vvtorch.nn.rbf import GaussianRBF
from vvtorch.recognition.base import Recognizer

_RIDGE = 1e-3
"""Neighbouring views are nearly alike, so a fit to all of them at once needs a little."""
_NEAREST = 0.01
"""No viewspace counts as nearer than this, which keeps an inverse distance finite."""


class A3(nn.Module):
    """The paper's front end: 510 Gabor coefficients of a 100×100 crop.

    Four scales tile the crop with 1, 4, 16 and 64 cells. Each cell has three orientations in two phases, and a
    wavelength of its own width. Vectors are scaled to unit length.
    """

    PIXELS = 100

    def forward(self, faces: Faces) -> Tensor:
        """(N, 510)."""
        crops = ops.blur(to_grey(faces.image), 0.6, (self.PIXELS, self.PIXELS))
        orientation = torch.arange(3, device=crops.device) * (math.pi / 3)
        parts = []
        for cells in (1, 2, 4, 8):
            width = self.PIXELS / cells
            centres = (torch.arange(cells, device=crops.device) + 0.5) * width - 0.5
            wavelength = torch.full_like(orientation, width)
            responses = ops.gabor_at(crops, wavelength, orientation, centres, centres, 0.35 * wavelength)
            parts.append(torch.view_as_real(responses).flatten(1))
        return F.normalize(torch.cat(parts, 1), dim=1)


class Viewspace(Recognizer):
    """One RBF module for each reference face, trained to give 1 on its views. A vector is the modules' responses x.

    The enrolled view's responses are the weights w, and a probe scores wᵀx.

    Args:
        width: Of the Gaussians, in mean distances between one face's views.
        normalised: Score the cosine of w and x. Their plain product favours whoever has the longest w.
        negatives: Also train each module to give 0 on the other reference faces. Otherwise all answer alike.
        inverse_distance: Take 1 − x as each viewspace's distance, and w as its inverse, scaled to sum to 1.
        network: All the modules as one layer, if they have been fitted already.
    """

    def __init__(
        self,
        width: float = 1.0,
        *,
        normalised: bool = False,
        negatives: bool = False,
        inverse_distance: bool = False,
        network: GaussianRBF | None = None,
    ) -> None:
        super().__init__()
        self.front = A3()
        self.width = width
        self.normalised = normalised
        self.negatives = negatives
        self.inverse_distance = inverse_distance
        self.network = network

    @torch.no_grad()
    def fit(self, examples: Faces) -> Self:
        people, views = examples.pose.shape[:2]
        vectors = self.front(examples.flatten())
        by_person = vectors.unflatten(0, (people, views))
        width = self.width * torch.stack([torch.pdist(own).mean() for own in by_person]).mean().item()
        own = torch.eye(people).to(vectors).repeat_interleave(views, 0)
        network = GaussianRBF(vectors, width, people)
        if self.negatives:
            network.fit(vectors, own, _RIDGE)
        else:  # Each module has only its own face's centres.
            alone = [GaussianRBF(mine, width).fit(mine, torch.ones_like(mine[:, :1])).weight for mine in by_person]
            network.weight.copy_(own * torch.cat(tuple(alone)))
        self.network = network
        return self

    def describe(self, faces: Faces) -> Tensor:
        if self.network is None:
            raise RuntimeError("this recognizer has no reference faces; call its fit first")
        responses = self.network(self.front(faces))
        if not self.normalised:
            return responses
        # Modules with negatives share out a sum of about 1, which says nothing of whose face it is.
        return F.normalize(responses - self.negatives * responses.mean(1, keepdim=True), dim=1)

    def describe_enrolled(self, faces: Faces) -> Tensor:
        responses = self.describe(faces)
        if not self.inverse_distance:
            return responses
        return F.normalize(1 / (1 - responses).clamp_min(_NEAREST), p=1, dim=1)


class SingleRBF(Recognizer):
    """The paper's baseline (§3): a network of one Gaussian on each enrolled view, and the winner takes all."""

    def __init__(self) -> None:
        super().__init__()
        self.front = A3()

    def describe(self, faces: Faces) -> Tensor:
        return self.front(faces)

    def compare(self, probes: Tensor, enrolled: Tensor) -> Tensor:
        return ops.gaussian_rbf(probes, enrolled, 1.0)
