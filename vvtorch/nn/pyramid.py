"""A batch of photos at every halving of their size, to scan for faces and to crop them without aliasing."""

from torch import Tensor

from vvtorch import frames, ops
from vvtorch.faces import Detections, Faces

_SMALLEST = 16


def to_grey(photos: Tensor) -> Tensor:
    """(..., 1, H, W) from grey or RGB (..., C, H, W), with the weights that JPEG and Pillow use."""
    if photos.shape[-3] == 1:
        return photos
    red, green, blue = photos.split(1, -3)
    return (0.299 * red).add_(green, alpha=0.587).add_(blue, alpha=0.114)


class Pyramid:
    """`levels[k]` is the photos (B, C, H, W), reduced by 2ᵏ."""

    PIXELS, SPAN = 144, 1.7
    """The crop of a face that recognizers are given."""

    def __init__(self, photos: Tensor) -> None:
        self.levels = [photos]
        while min(photos.shape[-2:]) >= 2 * _SMALLEST:
            rows = photos[..., 0:-1:2, :] + photos[..., 1::2, :]
            photos = (rows[..., 0:-1:2] + rows[..., 1::2]).mul_(0.25)
            self.levels.append(photos)

    def crop(self, photo: Tensor, where: Tensor, pixels: int, span: float) -> tuple[Tensor, Tensor]:
        """Crops (N, C, pixels, pixels) at frames `where` in photos `photo`, and the points that they show."""
        points = frames.place_grid(frames.unit_grid(pixels, span, where), where)
        step = where[:, 2].detach() * span / pixels
        choice = (step / 0.8).log2().floor().clamp(0, len(self.levels) - 1)
        crops = self.levels[0].new_empty(len(where), self.levels[0].shape[1], pixels, pixels)
        for k in choice.unique().long().tolist():
            level, index = self.levels[k], (choice == k).nonzero()[:, 0]
            count, channels, height, width = level.shape
            # One tall image serves any number of faces from any of the photos, and copies none of them.
            tall = level.transpose(0, 1).reshape(channels, count * height, width)
            on_level = (points[index] + 0.5).div_(2**k).sub_(0.5)
            on_level[:, 1].clamp_(0, height - 1).add_(height * photo[index, None, None])
            crops[index] = ops.sample(tall, on_level)
        return crops, points

    def faces(self, found: Detections, pixels: int = PIXELS, span: float = SPAN) -> Faces:
        """Each face upright in the middle of a crop `pixels` square and `span` face units wide."""
        image, points = self.crop(found.photo, found.frame, pixels, span)
        landmarks = frames.landmarks_in_crop(frames.upright(found.landmarks), pixels, span)
        return Faces(image, ops.inside(points, *self.levels[0].shape[-2:]), landmarks, found.pose)
