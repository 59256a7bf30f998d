"""Virtual views as pose augmentation, for training any network on faces."""

import math
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms import v2

from vvtorch import frames, ops
from vvtorch.nn.finder import Finder
from vvtorch.nn.prior import Prior
from vvtorch.nn.pyramid import Pyramid
from vvtorch.synthesis.turning import PriorDeformation


class RandomTurn(v2.Transform):
    """Turns the largest face in an image by up to `yaw` and `pitch` degrees either way, where it stands.

    It takes PIL images and grey or RGB tensors (C, H, W), and keeps their type, size and dtype. An image with no
    face, and whatever is no image, passes through. The head is drawn at `pixels` square.
    """

    _transformed_types = (Image.Image, tv_tensors.Image, lambda value: type(value) is Tensor)

    def __init__(self, finder: Finder, prior: Prior, yaw: float = 25.0, pitch: float = 12.0, pixels: int = 192) -> None:
        super().__init__()
        self.finder, self.yaw, self.pitch = finder, yaw, pitch
        self.turn = PriorDeformation(prior, pixels, symmetric=False)

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        return {"change": (2 * torch.rand(2) - 1) * torch.tensor([self.yaw, self.pitch])}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        photo = v2.functional.to_image(inpt)
        turned = self._turned(v2.functional.to_dtype(photo, scale=True).as_subclass(Tensor), params["change"])
        turned = v2.functional.to_dtype(turned, photo.dtype, scale=True)
        if isinstance(inpt, Image.Image):
            return v2.functional.to_pil_image(turned, inpt.mode)
        return turned.as_subclass(type(inpt))

    @torch.no_grad()
    def _turned(self, photo: Tensor, change: Tensor) -> Tensor:
        found = self.finder(photo[None])[:1]
        if not len(found):
            return photo
        pixels = self.turn.vectorizer.pixels
        face = Pyramid(photo[None]).faces(found, *self.turn.crop)
        view = self.turn(face, face.pose + change.to(face.pose))[0, 0]
        # Only the part of the photo that the view can cover is drawn again.
        x, y, size, roll = found.frame[0].tolist()
        reach = size * (Prior.SPAN / 2 + 0.3) * (abs(math.cos(roll)) + abs(math.sin(roll)))
        rows, columns = (slice(max(0, int(middle - reach)), int(middle + reach) + 1) for middle in (y, x))
        head, where = photo[:, rows, columns], photo.new_tensor([x - columns.start, y - rows.start, size, roll])
        grid = frames.place_grid(ops.pixel_grid(head.shape[1], head.shape[2], head), frames.invert(where))
        # A turn leaves the point between the ears where it was, so that is where the view goes back.
        shift = frames.pivot(self.turn.prior.reference) - frames.pivot(frames.upright(found.landmarks[0]))
        points = frames.to_crop(grid + shift[:2, None, None], pixels, Prior.SPAN)
        inner = (torch.minimum(points, pixels - 1 - points).amin(0, keepdim=True) * (12 / pixels)).clamp(0, 1)
        drawn, valid = ops.sample(torch.cat([view.image, view.valid]), points).split([len(photo), 1])
        turned = photo.clone()
        turned[:, rows, columns] = head.lerp(drawn, inner * valid).clamp(0, 1)
        return turned
