"""Endless training pictures from a few prototypes: reshaped, dressed, lit, and pasted on clutter."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch import frames, ops
from vvtorch.data.images import read_grey
from vvtorch.data.prototypes import Prototypes
from vvtorch.training import accessories
from vvtorch.training.chance import coin, half_plane, log_uniform, normal, smooth_noise, some, uniform
from vvtorch.training.clutter import Clutter

_SPAN = 2.6
"""The width, in face units, of what is kept around each prototype's head."""
_FIELD = 32
"""The resolution of smooth maps over that span."""


class Scenes:
    """Draws prototypes at chosen frames. Heads are kept at `size` pixels to a face unit."""

    def __init__(self, prototypes: Prototypes, clutter: Clutter, size: int) -> None:
        self.clutter, self.twin = clutter, prototypes.twin()
        where = frames.frame_of(prototypes.landmarks)
        self.landmarks = frames.place(prototypes.landmarks, frames.invert(where))
        self.pixels = round(size * _SPAN)
        photos = (read_grey(prototypes.root / record.file) for record in prototypes.records)
        self.heads = torch.stack([self._head(*pair) for pair in zip(photos, where, strict=True)])
        self.slopes = torch.cat([_slopes(part) for part in self.landmarks.split(32)])
        # A person with many photos counts for more than one with few, but far less than in proportion.
        person = prototypes.person
        self.odds = person.bincount()[person] ** -0.6 * (1 - 0.6 * (prototypes.pose[:, 1].abs() > 45))

    def _head(self, photo: Tensor, frame: Tensor) -> Tensor:
        fine = frames.unit_grid(3 * self.pixels, _SPAN, frame)
        return F.avg_pool2d(ops.sample(photo.float(), frames.place_grid(fine, frame)), 3).round().byte()

    def pick(self, n: int) -> Tensor:
        """The indices of N random photos."""
        return torch.multinomial(self.odds, n, replacement=True)

    def draw(self, index: Tensor, where: Tensor, pixels: int, *, same: bool = False) -> tuple[Tensor, Tensor]:
        """Pictures (N, 1, pixels, pixels) of photos `index` near frames `where`, and their landmarks.

        With `same`, each stays the person it was: it is not reshaped, mirrored, covered or given a beard.
        """
        n = len(index)
        grid = frames.place_grid(ops.pixel_grid(pixels, pixels, where), frames.invert(where))
        moved = landmarks = self.landmarks[index]
        if not same:
            flip = torch.cat([1 - 2 * coin(n, 0.5), torch.ones(n, 1, 1, 1)], 1)
            grid, moved = _reshape(_crop_tightly(grid) * flip, landmarks)
            moved = torch.where(flip[:, 0] < 0, frames.mirrored(moved, self.twin), moved)
        faces = ops.sample(self.heads[index].float(), frames.to_crop(grid, self.pixels, _SPAN)) / 255
        extras = [(accessories.glasses, 0.2)]
        if not same:
            extras = [(accessories.skin_tone, 0.15), (accessories.beard, 0.12), (accessories.fringe, 0.2), *extras]
        for extra, chance in extras:
            part = some(n, chance)
            faces[part] = extra(faces[part], grid[part], landmarks[part])
        part = some(n, 0.45)
        faces[part] *= _read(_shading(self.slopes[index[part]]), grid[part])
        behind = self.clutter(n, pixels)
        faces = behind.lerp(faces, _read(_cutout(landmarks), grid))
        if not same:
            part = some(n, 0.15)
            faces[part] = faces[part].lerp(behind[part].flip(-2), _occluder(grid[part]))
        return faces, frames.place(moved, where)


def _read(field: Tensor, grid: Tensor) -> Tensor:
    return ops.sample(field, frames.to_crop(grid, _FIELD, _SPAN))


def _crop_tightly(grid: Tensor) -> Tensor:
    """Repeat the border past some sides of some faces, as sampling does past the edge of a tight photo."""
    n = len(grid)
    reach = (0.45 + 0.4 * torch.rand(n, 2, 2, 1, 1)) + 9 * (torch.rand(n, 2, 2, 1, 1) < 0.25)
    reach = reach + torch.tensor([0, 0.12])[:, None, None] + 9 * coin(n, 0.75)[..., None]
    return grid.clamp(-reach[:, 0], reach[:, 1])


def _reshape(grid: Tensor, landmarks: Tensor) -> tuple[Tensor, Tensor]:
    """Make a new person with a smooth, mostly symmetric warp. Returns the warped grid and landmarks."""
    n = len(grid)
    field = smooth_noise(n, 2, 6, _FIELD) * 0.028 + smooth_noise(n, 2, 12, _FIELD) * 0.013
    field = field + 0.7 * field.flip(-1) * torch.tensor([-1.0, 1])[:, None, None]
    stretch = normal(n, 0.04) * torch.tensor([1.0, -1])[:, None, None]
    field = field * uniform(n, 0, 1) + stretch * frames.unit_grid(_FIELD, _SPAN, grid)
    moved = points = landmarks[..., :2].mT[..., None]
    for _ in range(4):
        moved = points - _read(field, moved)
    return grid + _read(field, grid), torch.cat([moved[..., 0].mT, landmarks[..., 2:]], -1)


def _slopes(landmarks: Tensor) -> Tensor:
    """(N, 2, FIELD, FIELD): how depth changes along x and y, from the landmarks nearest the camera."""
    grid = frames.unit_grid(_FIELD, _SPAN, landmarks).flatten(1).T
    near = torch.cdist(grid[None], landmarks[..., :2]).square() / -0.004 - 6 * landmarks[:, None, :, 2]
    near = (near - near.amax(-1, keepdim=True)).clamp_min(-20).softmax(-1)
    depth = (near @ landmarks[..., 2:]).view(-1, _FIELD, _FIELD)
    return torch.stack(torch.gradient(depth, spacing=_SPAN / _FIELD, dim=(2, 1)), 1)


def _shading(slopes: Tensor) -> Tensor:
    """Lambertian shading under one lamp and some ambient light."""
    n = len(slopes)
    normals = F.normalize(torch.cat([slopes, torch.ones_like(slopes[:, :1])], 1), dim=1)
    lamp = F.normalize(torch.cat([normal(n, 1.0), normal(n, 0.6) - 0.3, uniform(n, 0.3, 1)], 1), dim=1)
    ambient = uniform(n, 0.15, 0.7)
    return ambient + (1.3 - ambient) * (normals * lamp).sum(1, keepdim=True).clamp_min(0)


def _cutout(landmarks: Tensor) -> Tensor:
    """A soft, ragged ellipse around the face. A quarter of the heads keep their own background."""
    n = len(landmarks)
    low, high = (bound[:, :2, None, None] for bound in landmarks.aminmax(dim=1))
    half = (high - low) / 2 * torch.cat([uniform(n, 1.1, 1.6), uniform(n, 1.1, 1.7)], 1)
    radius = ((frames.unit_grid(_FIELD, _SPAN, landmarks) - (low + high) / 2) / half).square().sum(1, True).sqrt()
    radius = radius + 0.04 * smooth_noise(n, 1, 10, _FIELD) - 9 * coin(n, 0.25)
    return ((1 - radius) / log_uniform(n, 0.03, 0.3) + 0.5).clamp(0, 1)


def _occluder(grid: Tensor) -> Tensor:
    """Something in front of the face: a blob, or an edge that cuts off one side."""
    n = len(grid)
    offset = (grid - torch.randn(n, 2, 1, 1) * 0.4) / (0.08 + 0.2 * torch.rand(n, 2, 1, 1))
    blob = ((1 - offset.square().sum(1, keepdim=True)) * 4).clamp(0, 1)
    return blob.lerp(half_plane(grid, uniform(n, 0.3, 0.7), uniform(n, 0.02, 0.06)), coin(n, 0.4))
