"""The prior: how faces turn, and how they differ, as statistics of the prototypes."""

import torch
from torch import Tensor

from vvtorch.frames import POINTS
from vvtorch.parts import Part

POSE_TERMS, SINE_OF_YAW = 9, 3
"""How many `pose_terms` there are, and the place of one."""


def pose_terms(pose: Tensor) -> Tensor:
    """(..., POSE_TERMS): products of 1, sine and 1 − cosine of yaw and pitch (..., 2), in degrees.

    Any rigid turn is exactly linear in these, and all but the first vanish at the standard pose.
    """
    angle = pose.deg2rad()
    yaw, pitch = torch.stack([torch.ones_like(angle), angle.sin(), 1 - angle.cos()], -1).unbind(-2)
    return (yaw[..., None] * pitch[..., None, :]).flatten(-2)


class Prior(Part):
    """The mean prototype's shape at every pose, and the main ways in which people differ from it."""

    COMPONENTS = 12
    PIXELS, SPAN = 160, 2.2
    """Textures are square crops of this many pixels and face units."""

    turning: Tensor
    twin: Tensor
    shape_axes: Tensor
    mean_texture: Tensor
    texture_axes: Tensor
    smile_shape: Tensor
    smile: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("turning", torch.zeros(POSE_TERMS, POINTS, 3))
        self.register_buffer("twin", torch.arange(POINTS))
        self.register_buffer("shape_axes", torch.zeros(self.COMPONENTS, POINTS, 3))
        self.register_buffer("mean_texture", torch.zeros(3, self.PIXELS, self.PIXELS))
        self.register_buffer("texture_axes", torch.zeros(self.COMPONENTS, 3, self.PIXELS, self.PIXELS))
        # The mean smiling prototype: its landmarks, and its picture in that shape.
        self.register_buffer("smile_shape", torch.zeros(POINTS, 3))
        self.register_buffer("smile", torch.zeros(3, self.PIXELS, self.PIXELS))

    @property
    def reference(self) -> Tensor:
        """(POINTS, 3): the symmetric mean shape at the standard pose, which is frontal."""
        return self.turning[0]

    def forward(self, pose: Tensor) -> Tensor:
        """The mean prototype's landmarks (..., POINTS, 3) at `pose` (..., 2), in face units."""
        return (pose_terms(pose)[..., None, None] * self.turning).sum(-3)
