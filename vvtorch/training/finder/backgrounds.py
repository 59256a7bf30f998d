"""Faceless pictures, to put behind heads and to show the finder what is not a face."""

import math
import random
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFilter
from torch import Tensor
from tqdm import tqdm

from vvtorch import frames, ops
from vvtorch.data.images import decode
from vvtorch.errors import DataError
from vvtorch.training.augment.chance import coin, log_uniform, uniform
from vvtorch.training.augment.shapes import TILE, drawn_chart, drawn_shapes, drawn_text

_LONGEST_SIDE = 2048
_LEAST_DETAIL, _MOST_DETAIL = 2, 15
"""In grey levels between neighbours. A flatter tile teaches nothing, and a busier one is drawn no more often."""
_PARTS_ACROSS = 4


class Backgrounds:
    """Square tiles with no face in them.

    Args:
        tiles: (N, 1, TILE, TILE) uint8.
    """

    def __init__(self, tiles: Tensor) -> None:
        self.tiles = tiles
        detail = [_detail(Image.fromarray(tile[0].numpy())) for tile in tiles]
        self.odds = torch.tensor(detail).clamp(1, _MOST_DETAIL)

    def __call__(self, n: int, pixels: int) -> Tensor:
        """(N, 1, pixels, pixels): random views, some in negative."""
        crops = self.crop(*self.views(n, pixels), pixels, 1)
        return (coin(n, 0.15) - crops).abs_()

    def views(self, n: int, pixels: int) -> tuple[Tensor, Tensor]:
        """Random tiles (N,), and frames (N, 4) within them that suit crops of that many pixels. Most are upright."""
        roll = uniform(n, -math.pi, math.pi) * coin(n, 0.5)
        size = (log_uniform(n, 0.8, 2.6) * pixels).clamp_max(TILE * 0.9)
        x = size / 2 + uniform(n, 0, 1) * (TILE - size)
        y = size / 2 + uniform(n, 0, 1) * (TILE - size)
        return torch.multinomial(self.odds, n, replacement=True), torch.cat([x, y, size, roll], 1).view(n, 4)

    def crop(self, tile: Tensor, where: Tensor, pixels: int, span: float) -> Tensor:
        """Crops (N, 1, pixels, pixels) at frames `where` (N, 4) in tiles `tile` (N,)."""
        points = frames.place_grid(frames.unit_grid(pixels, span, where), where)
        return ops.sample(self.tiles.index_select(0, tile).float(), points).div_(255)


def gather_backgrounds(drawn: int, folders: Sequence[Path], lone_faces: Sequence[tuple[Path, Tensor]]) -> Backgrounds:
    """Collect tiles of every kind.

    Args:
        drawn: How many tiles of shapes to draw. There are as many charts, and five times as many from `lone_faces`.
        folders: Folders of faceless photos.
        lone_faces: Photos with one face each, and its landmarks. They give hair, collars and real surroundings.
    """
    tiles = [drawn_shapes() for _ in range(drawn)]
    tiles += [drawn_chart() for _ in range(drawn)]
    tiles += [drawn_text() for _ in range(drawn // 4)]
    for path in tqdm(list(_photos_in(folders)), "backgrounds", disable=None):
        tiles += _busiest_tiles(decode(path).image)

    fillings = list(tiles)
    for number, (path, landmarks) in enumerate(random.sample(lone_faces, min(5 * drawn, len(lone_faces)))):
        photo = decode(path).image
        tiles.append(_without_face(photo, landmarks, random.choice(fillings)))
        if number % 10 == 0:
            tiles.append(_scrambled(photo, landmarks))
    return Backgrounds(torch.from_numpy(np.stack([np.asarray(tile) for tile in tiles]))[:, None])


def _photos_in(folders: Sequence[Path]) -> Iterator[Path]:
    for folder in folders:
        paths = sorted({path.resolve() for path in folder.rglob("*") if path.suffix in (".jpg", ".png")})
        if not paths:
            raise DataError(f"{folder}: no .jpg or .png photos to use as backgrounds")
        yield from paths


def _detail(tile: Image.Image) -> float:
    return float(np.abs(np.diff(np.asarray(tile.reduce(4), np.float32))).mean())


def _busiest_tiles(photo: Image.Image) -> list[Image.Image]:
    """Wallpapers are mostly sky and gradients. Keep the half of some random tiles that has more detail."""
    photo = photo.reduce(math.ceil(max(photo.size) / _LONGEST_SIDE))
    count = math.ceil(photo.width * photo.height / TILE**2 / 2)
    most_zoom = max(1, min(photo.size) / TILE)
    tiles = []
    for _ in range(2 * count):
        side = min(photo.size) / most_zoom ** random.random()
        x = random.uniform(0, photo.width - side)
        y = random.uniform(0, photo.height - side)
        tiles.append(photo.resize((TILE, TILE), Image.Resampling.BILINEAR, (x, y, x + side, y + side)))
    busiest = sorted(tiles, key=_detail, reverse=True)[:count]
    return [tile for tile in busiest if _detail(tile) > _LEAST_DETAIL]


def _without_face(photo: Image.Image, landmarks: Tensor, filling: Image.Image) -> Image.Image:
    """The photo, with something else where its face was."""
    low, high = landmarks[:, :2].aminmax(dim=0)
    margin = 0.08 * float(frames.size_of(landmarks))
    oval = Image.new("L", photo.size)
    ImageDraw.Draw(oval).ellipse([*(low - margin).tolist(), *(high + margin).tolist()], 255)
    blanked = Image.composite(filling.resize(photo.size), photo, oval.filter(ImageFilter.BoxBlur(margin / 2)))
    return blanked.resize((TILE, TILE))


def _scrambled(photo: Image.Image, landmarks: Tensor) -> Image.Image:
    """Single eyes, mouths and noses of a face, in no order."""
    tile = Image.new("L", (TILE, TILE))
    cell = TILE // _PARTS_ACROSS
    size = float(frames.size_of(landmarks))
    for index, (x, y, _) in enumerate(random.sample(landmarks.tolist(), _PARTS_ACROSS**2)):
        half = size * random.uniform(0.12, 0.22)
        part = photo.crop((x - half, y - half, x + half, y + half)).resize((cell, cell))
        row, column = divmod(index, _PARTS_ACROSS)
        tile.paste(part, (column * cell, row * cell))
    return tile
