"""Virtual views as pose augmentation, for training any network on faces."""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms import v2

from vvtorch import frames, ops
from vvtorch.faces import Detections
from vvtorch.nn.finding.base import FaceFinder
from vvtorch.nn.prior import Prior
from vvtorch.nn.pyramid import Pyramid
from vvtorch.ops.sample import Mode
from vvtorch.synthesis.turning import PriorDeformation

_EDGE = 1 / 12
"""A turn fades out over this share of the drawn head's width."""
_SLACK = 0.3
"""In face units: how far the drawn head can lie from where the face is."""
_SEARCHED = 128
"""A point's new place is looked for on a grid of about this many pixels a side, and then corrected."""
_BOX_POINTS = 5
"""A box is carried by a grid of this many points a side."""


@dataclass(frozen=True)
class _Warp:
    """A turn, as the point of the photo that each pixel of a window takes its colour from."""

    top: int
    left: int
    source: Tensor
    """(2, h, w)."""

    def picture(self, photo: Tensor, mode: Mode) -> Tensor:
        """(C, H, W), turned."""
        height, width = self.source.shape[1:]
        turned = photo.clone()
        window = ops.sample(photo, self.source.to(photo.device), mode=mode)
        turned[:, self.top : self.top + height, self.left : self.left + width] = window
        return turned

    def points(self, points: Tensor) -> Tensor:
        """Where points (N, 2) go. One that the turn hides goes with the nearest surface that is still seen."""
        height, width = self.source.shape[1:]
        step = -(-max(height, width) // _SEARCHED)
        target = ops.pixel_grid(height, width, self.source) + self.source.new_tensor([[[self.left]], [[self.top]]])
        source, target = (field[:, ::step, ::step].flatten(1).T.to(points) for field in (self.source, target))
        nearest = torch.cdist(points, source).argmin(1)
        return points + target[nearest] - source[nearest]


class RandomTurn(v2.Transform):
    """Turns the largest face in an image, where it stands.

    It takes PIL images and tensors (..., C, H, W) with or without alpha, and keeps their type, size and dtype. Masks,
    keypoints and boxes move with the sample's first image. An image with no face passes through. As in other v2
    transforms, all the images of one call turn by the same angles.

    Args:
        finder: Finds the face.
        prior: How faces turn.
        yaw: The most that it is turned to either side, in degrees.
        pitch: The same, up and down.
        pixels: The resolution that the turn is worked out at.
    """

    def __init__(
        self, finder: FaceFinder, prior: Prior, yaw: float = 25.0, pitch: float = 12.0, pixels: int = 192
    ) -> None:
        super().__init__()
        self.finder = finder
        self.yaw = yaw
        self.pitch = pitch
        self.turn = PriorDeformation(prior, pixels, symmetric=False)

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        change = (2 * torch.rand(2) - 1) * torch.tensor([self.yaw, self.pitch])
        first = next(filter(_is_picture, flat_inputs), None)
        return {"change": change, "first": first, "warps": [] if first is None else self._warps(first, change)}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        warps = params["warps"]
        if _is_picture(inpt):
            return _turned_picture(inpt, warps if inpt is params["first"] else self._warps(inpt, params["change"]))
        if not any(warps):
            return inpt
        if isinstance(inpt, tv_tensors.Mask):
            masks = inpt.as_subclass(Tensor).reshape(len(warps), -1, *inpt.shape[-2:])
            return tv_tensors.wrap(_each(masks, warps, "nearest").view(inpt.shape), like=inpt)
        if len(warps) > 1:
            raise ValueError("keypoints and boxes belong to one image; expected no batch of images beside them")
        return (
            _turned_boxes(inpt, warps[0])
            if isinstance(inpt, tv_tensors.BoundingBoxes)
            else _turned_points(inpt, warps[0])
        )

    @torch.no_grad()
    def _warps(self, picture: Tensor | Image.Image, change: Tensor) -> list[_Warp | None]:
        """One for each photo of a batch, or None where it has no face."""
        photos = _as_floats(picture)
        without_alpha = photos[:, : 3 if photos.shape[1] > 2 else 1]
        found = self.finder(without_alpha.to(self.turn.prior.turning)).largest()
        warps: list[_Warp | None] = [None] * len(photos)
        for index, photo in enumerate(found.photo.tolist()):
            warps[photo] = self._warp(found[index], change, *photos.shape[-2:])
        return warps

    def _warp(self, found: Detections, change: Tensor, height: int, width: int) -> _Warp:
        # Turning a picture of coordinates gives each pixel's source.
        frame = found.frame
        blank = Pyramid(frame.new_zeros(1, 1, 1, 1)).faces(replace(found, photo=0 * found.photo), *self.turn.crop)
        coordinates = frames.place_grid(frames.unit_grid(*self.turn.crop, frame), frame)
        face = replace(blank, image=coordinates, valid=torch.ones_like(blank.valid))
        view = self.turn(face, face.pose + change.to(frame))[0, 0]

        x, y, size, roll = frame[0].tolist()
        reach = size * (Prior.SPAN / 2 + _SLACK) * (abs(math.cos(roll)) + abs(math.sin(roll)))
        top, left = max(0, int(y - reach)), max(0, int(x - reach))
        bottom, right = min(height, int(y + reach) + 1), min(width, int(x + reach) + 1)
        target = ops.pixel_grid(bottom - top, right - left, frame) + frame.new_tensor([[[left]], [[top]]])
        # A turn leaves the point between the ears where it was, so that is where the view goes back.
        shift = frames.pivot(self.turn.prior.reference) - frames.pivot(frames.upright(found.landmarks[0]))
        pixels = self.turn.vectorizer.pixels
        in_view = frames.to_crop(
            frames.place_grid(target, frames.invert(frame[0])) + shift[:2, None, None], pixels, Prior.SPAN
        )
        inner = (torch.minimum(in_view, pixels - 1 - in_view).amin(0, keepdim=True) / (_EDGE * pixels)).clamp(0, 1)
        return _Warp(top, left, target.lerp(ops.sample(view.image, in_view), inner))


def _is_picture(value: object) -> bool:
    return isinstance(value, Image.Image | tv_tensors.Image | tv_tensors.Video) or type(value) is Tensor


def _as_floats(picture: Tensor | Image.Image) -> Tensor:
    """(B, C, H, W), in [0, 1]."""
    if isinstance(picture, Image.Image) and picture.mode == "P":
        picture = picture.convert("RGB")
    photos = v2.functional.to_dtype(v2.functional.to_image(picture), scale=True).as_subclass(Tensor)
    return photos.reshape(-1, *photos.shape[-3:])


def _each(photos: Tensor, warps: list[_Warp | None], mode: Mode) -> Tensor:
    return torch.stack(
        [warp.picture(photo, mode) if warp else photo for photo, warp in zip(photos, warps, strict=True)]
    )


def _turned_picture(picture: Tensor | Image.Image, warps: list[_Warp | None]) -> Tensor | Image.Image:
    if not any(warps):
        return picture
    turned = _each(_as_floats(picture), warps, "bilinear")
    if isinstance(picture, Image.Image):
        image = v2.functional.to_pil_image(v2.functional.to_dtype(turned[0], torch.uint8, scale=True))
        return image.quantize(palette=picture) if picture.mode == "P" else image.convert(picture.mode)
    return v2.functional.to_dtype(turned.view(picture.shape), picture.dtype, scale=True).as_subclass(type(picture))


def _turned_points(points: tv_tensors.KeyPoints, warp: _Warp) -> Tensor:
    moved = warp.points(points.as_subclass(Tensor).reshape(-1, 2).float()).view(points.shape)
    return tv_tensors.wrap((moved if points.is_floating_point() else moved.round()).to(points.dtype), like=points)


def _turned_boxes(boxes: tv_tensors.BoundingBoxes, warp: _Warp) -> Tensor:
    """Each box around where its contents went."""
    if tv_tensors.is_rotated_bounding_format(boxes.format):
        raise ValueError(f"the boxes are {boxes.format.name}; expected upright ones")
    upright = tv_tensors.BoundingBoxFormat.XYXY
    corners = v2.functional.convert_bounding_box_format(boxes.as_subclass(Tensor).float(), boxes.format, upright)
    steps = torch.linspace(0, 1, _BOX_POINTS, device=corners.device)
    inside = corners[:, None, :2].lerp(corners[:, None, 2:], torch.cartesian_prod(steps, steps))
    around = torch.cat(warp.points(inside.reshape(-1, 2)).view_as(inside).aminmax(dim=1), 1)
    moved = v2.functional.convert_bounding_box_format(around, upright, boxes.format)
    return tv_tensors.wrap((moved if boxes.is_floating_point() else moved.round()).to(boxes.dtype), like=boxes)
