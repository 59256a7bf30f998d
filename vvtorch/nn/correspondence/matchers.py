"""Ways to find pixelwise correspondence (Beymer & Poggio, §5.1.1), and vectorizing a set with them (§2)."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import torch
from torch import Tensor

from vvtorch import frames, ops
from vvtorch.faces import Faces, Vectorized
from vvtorch.nn.stored import Stored
from vvtorch.ops.constants import literal
from vvtorch.ops.flow import Quality
from vvtorch.ops.resample import resample
from vvtorch.ops.warp import MAX_STRETCH
from vvtorch.parts import Part

_CONTOURS = (
    (33, 160, 158, 133, 153, 144, 33),  # eyes
    (263, 387, 385, 362, 380, 373, 263),
    (70, 105, 107),  # brows
    (300, 334, 336),
    (168, 195, 1),  # nose
    (129, 98, 2, 327, 358),
    (61, 37, 267, 291, 314, 84, 61),  # lips
    (78, 13, 308, 14, 78),
    (10, 67, 21, 234, 58, 150, 152, 379, 288, 454, 251, 297, 10),  # outline
)
FACE_LINES = [line for contour in _CONTOURS for line in itertools.pairwise(contour)]
"""Segments between the finder's landmarks, like those of the paper's Figure 10."""


class Correspondence(Part):
    """The paper's `vect` operator."""

    ROUNDS = 3
    """How often `vectorize` refines a set's mean, when correspondence depends on the mean's grey levels."""

    def fit(self, prototypes: Faces) -> Self:
        """Learn from prototypes (N,) at one pose, if there is anything to learn."""
        return self

    def forward(self, reference: Faces, faces: Faces) -> Tensor:
        """The flow (..., 2, H, W) from `reference` to `faces`, whose leading axes broadcast."""
        raise NotImplementedError


class Segments(Correspondence):
    """Beier and Neely's interpolation of `lines`, each a pair of landmark indices. Any objects' landmarks will do."""

    ROUNDS = 1

    def __init__(self, lines: Sequence[Sequence[int]] = FACE_LINES) -> None:
        super().__init__()
        self.lines = [list(line) for line in lines]

    def forward(self, reference: Faces, faces: Faces) -> Tensor:
        height, width = reference.image.shape[-2:]
        # The field is smooth between segments, so every second pixel is enough.
        half = (height + 1) // 2, (width + 1) // 2
        step = literal(reference.landmarks, (width / half[1], height / half[0]))
        lines = literal(step, tuple(map(tuple, self.lines)), torch.long)
        start, end = ((side.landmarks[..., lines, :2] + 0.5) / step - 0.5 for side in (reference, faces))
        return resample(ops.flow_from_segments(start, end, half, a=0.5) * step[:, None, None], (height, width), 0)


class Points(Correspondence):
    """A thin-plate spline through all the landmarks. It is linear in them, as the theory of linear classes wants."""

    ROUNDS = 1

    def forward(self, reference: Faces, faces: Faces) -> Tensor:
        size = reference.image.shape[-2], reference.image.shape[-1]
        return ops.flow_from_points(reference.landmarks[..., :2], faces.landmarks[..., :2], size)


class OpticalFlow(Correspondence):
    """Optical flow on the object. It relates nearby views of one person well, and two people only if they look alike.

    It begins at the flow of `start`, if that is given.
    """

    def __init__(self, quality: Quality = "fast", start: Correspondence | None = None) -> None:
        super().__init__()
        self.quality = quality
        self.start = start

    def forward(self, reference: Faces, faces: Faces) -> Tensor:
        initial = self.start(reference, faces) if self.start else None
        mask = on_object(reference)
        return ops.optical_flow(reference.image, faces.image, initial=initial, mask=mask, quality=self.quality)


class ImageVectorizer(Correspondence):
    """Alternates optical flow with projection onto the prototypes' textures, which `offline` puts in correspondence."""

    ROUNDS = 1

    def __init__(self, offline: Correspondence | None = None, iterations: int = 4) -> None:
        super().__init__()
        self.offline = offline or Segments()
        self.iterations = iterations
        self.reference = Stored[Faces]()
        self.prototypes = Stored[Vectorized]()

    def fit(self, prototypes: Faces) -> Self:
        reference, vectorized = vectorize(prototypes, self.offline)
        self.reference.set(reference)
        self.prototypes.set(vectorized)
        return self

    def shape(self, image: Tensor) -> Tensor:
        """The flow from the prototypes' mean to each image (..., C, H, W), found from its grey levels alone."""
        reference = self.reference.get()
        textures = self.prototypes.get().texture
        mask = on_object(reference)
        basis = textures.flatten(1)
        weights = mask.expand_as(reference.image).flatten()
        flow = ops.optical_flow(reference.image, image, mask=mask)
        for _ in range(self.iterations):
            model = ops.transfer(ops.bwarp(image, flow)[0].flatten(-3), basis, basis, weights=weights)
            flow = ops.optical_flow(model.unflatten(-1, textures.shape[1:]), image, initial=flow, mask=mask)
        return flow

    def forward(self, reference: Faces, faces: Faces) -> Tensor:
        to_mean, _ = ops.invert_flow(self.shape(reference.image), max_stretch=MAX_STRETCH)
        return ops.concat_flows(to_mean, self.shape(faces.image))[0]


def vectorize(faces: Faces, correspondence: Correspondence) -> tuple[Faces, Vectorized]:
    """The mean of N faces, found by iteration, and their shapes and textures against it.

    Faces that lead with (N, V) get a mean for each of their V views, in the same batched calls.
    """
    mean = Faces(faces.image.mean(0), faces.valid.any(0), faces.landmarks.mean(0), faces.pose.mean(0))
    for _ in range(correspondence.ROUNDS - 1):
        flow = correspondence(mean, faces)
        # Moving the mean texture by the mean flow keeps the reference at the set's mean shape.
        image, valid = ops.fwarp(ops.bwarp(faces.image, flow)[0].mean(0), flow.mean(0), max_stretch=MAX_STRETCH)
        mean = replace(mean, image=image.where(valid, mean.image))
    found = against(mean, faces, correspondence)
    return replace(mean, image=found.texture.mean(0)), found


def against(reference: Faces, faces: Faces, correspondence: Correspondence) -> Vectorized:
    """The shape and texture of faces against a given reference."""
    flow = correspondence(reference, faces)
    texture, valid = ops.bwarp(faces.image, flow, faces.valid)
    return Vectorized(ops.pixel_grid(flow.shape[-2], flow.shape[-1], flow) + flow, texture, valid.to(flow), faces.pose)


def on_object(faces: Faces) -> Tensor:
    """(..., 1, H, W): the pixels within the outline of the landmarks, which leaves out hair and background."""
    grid = ops.pixel_grid(faces.image.shape[-2], faces.image.shape[-1], faces.landmarks)
    return frames.within(faces.landmarks[..., : frames.POINTS, :].detach(), grid) > -1
