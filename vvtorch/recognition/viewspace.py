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


class A3(nn.Module):
    """The paper's front end: 510 Gabor coefficients of a 100×100 crop.

    Four scales tile the crop with 1, 4, 16 and 64 cells. Each cell has three orientations in two phases, and a
    wavelength of its own width. Vectors are scaled to unit length.
    """

    PIXELS = 100

    def forward(self, faces: Faces) -> Tensor:
        """(N, 510)."""
        crops = ops.blur(to_grey(faces.image), 0.6, (self.PIXELS, self.PIXELS))
        orientation, parts = torch.arange(3, device=crops.device) * (math.pi / 3), []
        for cells in (1, 2, 4, 8):
            width = self.PIXELS / cells
            centres = (torch.arange(cells, device=crops.device) + 0.5) * width - 0.5
            wavelength = torch.full_like(orientation, width)
            responses = ops.gabor_at(crops, wavelength, orientation, centres, centres, 0.35 * wavelength)
            parts.append(torch.view_as_real(responses).flatten(1))
        return F.normalize(torch.cat(parts, 1), dim=1)


class Viewspace(Recognizer):
    """One RBF module for each reference face, trained to give 1 on its views. A row is the modules' responses x.

    The enrolled view's responses are the weights w, and a probe scores wᵀx. That favours long vectors, so
    `normalised` offers their cosine. Gaussians are `width` times the mean distance between one face's views.
    """

    def __init__(self, width: float = 1.0, *, normalised: bool = False) -> None:
        super().__init__()
        self.front, self.width, self.normalised, self.networks = A3(), width, normalised, nn.ModuleList()

    @torch.no_grad()
    def fit(self, examples: Faces) -> Self:
        vectors = self.front(examples.flatten()).unflatten(0, examples.pose.shape[:2])
        width = self.width * torch.stack([torch.pdist(views).mean() for views in vectors]).mean().item()
        self.networks = nn.ModuleList(GaussianRBF(v, width).fit(v, torch.ones_like(v[:, :1])) for v in vectors)
        return self

    def describe(self, faces: Faces) -> Tensor:
        if not self.networks:
            raise RuntimeError("this recognizer has no reference faces; call its fit first")
        vectors = self.front(faces)
        responses = torch.cat([network(vectors) for network in self.networks], 1)
        return F.normalize(responses, dim=1) if self.normalised else responses


class SingleRBF(Recognizer):
    """The paper's baseline (§3): a network of one Gaussian on each enrolled view, and the winner takes all."""

    def __init__(self) -> None:
        super().__init__()
        self.front = A3()

    def describe(self, faces: Faces) -> Tensor:
        return self.front(faces)

    def compare(self, probes: Tensor, enrolled: Tensor) -> Tensor:
        return ops.gaussian_rbf(probes, enrolled, 1.0)
