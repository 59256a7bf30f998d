"""Eye-normalised crops (Beymer & Poggio, §5.1.1)."""

import torch
from torch import Tensor

from vvtorch import frames, ops
from vvtorch.faces import Faces
from vvtorch.ops.arguments import flatten, leading
from vvtorch.ops.chunking import chunk_size, in_chunks

BELOW_EYES = 0.65
"""A crop's centre lies this many eye distances below the eyes."""


def eye_frame(landmarks: Tensor) -> Tensor:
    """(..., 4): the frame whose size is the distance between the irises, and that levels them."""
    left, right = landmarks[..., frames.LEFT_IRIS, :2], landmarks[..., frames.RIGHT_IRIS, :2]
    x, y = ((left + right) / 2).unbind(-1)
    dx, dy = (right - left).unbind(-1)
    return torch.stack([x - BELOW_EYES * dy, y + BELOW_EYES * dx, torch.hypot(dx, dy), torch.atan2(dy, dx)], -1)


def eye_normalised(faces: Faces, pixels: int = 112, eyes: float = 36.0) -> Faces:
    """Faces with any leading axes, cropped again to `pixels` square with their irises level and `eyes` apart."""
    batch = leading(3, image=faces.image, valid=faces.valid, landmarks=faces.landmarks[..., None])
    span = pixels / eyes

    def crop(image: Tensor, valid: Tensor, landmarks: Tensor) -> list[Tensor]:
        where = eye_frame(landmarks)
        points = frames.place_grid(frames.unit_grid(pixels, span, where), where)
        valid = ops.sample(valid.to(points.dtype), points.detach(), padding="zeros") > 0.5
        landmarks = frames.landmarks_in_crop(frames.place(landmarks, frames.invert(where)), pixels, span)
        return [ops.sample(image, points), valid, landmarks]

    flat = flatten(faces.image, batch), flatten(faces.valid, batch), flatten(faces.landmarks, batch, 2)
    cropped = in_chunks(crop, chunk_size(pixels**2, faces.image.device, 1 << 17), *flat)
    image, valid, landmarks = (x.reshape(*batch, *x.shape[1:]) for x in cropped)
    return Faces(image, valid, landmarks, faces.pose)
