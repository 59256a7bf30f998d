"""Faceless pictures, to put behind heads and to show the finder what is not a face."""

import math
import random
import string
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from torch import Tensor

from vvtorch import frames, ops
from vvtorch.data.images import decode
from vvtorch.data.prototypes import Prototypes
from vvtorch.errors import DataError
from vvtorch.training.chance import coin, log_uniform, uniform

TILE = 256


class Clutter:
    """Tiles of shapes, text, the prototypes' surroundings and scrambled features, and faceless photos."""

    def __init__(self, prototypes: Prototypes, folders: Sequence[Path] = (), drawn: int = 600) -> None:
        tiles = [drawn_shapes() for _ in range(drawn)] + [_text() for _ in range(drawn // 6)]
        person = prototypes.person
        for index in torch.multinomial(1 / person.bincount()[person], drawn // 4, replacement=True).tolist():
            photo = decode(prototypes.root / prototypes.records[index].file).image
            tiles += _without_face(photo, prototypes.landmarks[index], random.choice(tiles[:drawn]))
        for folder in folders:
            paths = sorted({path.resolve() for path in folder.rglob("*") if path.suffix in (".jpg", ".png")})
            if not paths:
                raise DataError(f"{folder}: no .jpg or .png photos to use as backgrounds")
            for path in paths:
                tiles += _busiest_tiles(decode(path).image, drawn // 25 + 1)
        self.tiles = torch.from_numpy(np.stack([np.asarray(tile) for tile in tiles]))[:, None]
        self.odds = torch.tensor([_detail(tile) for tile in tiles]).clamp(1, 15)

    def __call__(self, n: int, pixels: int) -> Tensor:
        """(N, 1, pixels, pixels): random crops, most of them upright, some in negative."""
        tiles = self.tiles[torch.multinomial(self.odds, n, replacement=True)]
        roll = uniform(n, -math.pi, math.pi) * coin(n, 0.4)
        size = (log_uniform(n, 0.8, 2.6) * pixels).clamp_max(TILE * 0.7)
        x, y = (size * 0.7 + uniform(n, 0, 1) * (TILE - 1.4 * size) for _ in range(2))
        where = torch.cat([x, y, size, roll], 1).view(n, 4)
        crops = ops.sample(tiles.float(), frames.place_grid(frames.unit_grid(pixels, 1, where), where)) / 255
        return (coin(n, 0.2) - crops).abs_()


def _detail(tile: Image.Image) -> float:
    return float(np.abs(np.diff(np.asarray(tile.reduce(4), np.float32))).mean())


def _busiest_tiles(photo: Image.Image, count: int) -> list[Image.Image]:
    """Wallpapers are mostly sky and gradients, which teach nothing. Keep the tiles with detail in them."""
    photo.thumbnail((2048, 2048))
    short = min(photo.size)
    tiles = []
    for _ in range(3 * count):
        side = short * 6 ** random.uniform(-1, 0)
        x, y = random.uniform(0, photo.width - side), random.uniform(0, photo.height - side)
        tiles.append(photo.resize((TILE, TILE), Image.Resampling.BILINEAR, (x, y, x + side, y + side)))
    detail = [_detail(tile) for tile in tiles]
    return [tiles[index] for index in np.argsort(detail)[::-1][:count] if detail[index] > 2]


def _without_face(photo: Image.Image, landmarks: Tensor, cover: Image.Image) -> list[Image.Image]:
    """Two tiles of what lies near every real face: hair, ears and collars; and single eyes and mouths."""
    (left, top, _), (right, bottom, _) = (bound.int().tolist() for bound in landmarks.aminmax(dim=0))
    parts, cell = Image.new("L", (TILE, TILE)), TILE // 4
    for index, (x, y, _) in enumerate(random.sample(landmarks.tolist(), 16)):
        half = (bottom - top) * random.uniform(0.1, 0.18)
        part = photo.crop((x - half, y - half, x + half, y + half)).resize((cell, cell))
        parts.paste(part, (index % 4 * cell, index // 4 * cell))
    oval = Image.new("L", photo.size)
    ImageDraw.Draw(oval).ellipse((left - 6, top, right + 6, bottom), 255)
    blanked = Image.composite(cover.resize(photo.size), photo, oval.filter(ImageFilter.GaussianBlur(4)))
    return [parts, blanked.resize((TILE, TILE))]


def drawn_shapes() -> Image.Image:
    """Overlapping shapes with the power-law sizes of natural scenes."""
    side = 2 * TILE
    tile = Image.new("L", (side, side), random.randrange(256))
    draw, smallest = ImageDraw.Draw(tile), random.uniform(3, 14)
    kinds = random.sample(["ellipse", "ring", "box", "polygon", "line"], random.randint(1, 5))
    for _ in range(int(12000 / smallest**1.3)):
        radius = min(smallest / random.uniform(1e-3, 1) ** 0.6, side / 3)
        x, y, grey = random.uniform(0, side), random.uniform(0, side), random.randrange(256)
        stretch = 2 ** random.uniform(-1.2, 1.2)
        box = (x - radius * stretch, y - radius / stretch, x + radius * stretch, y + radius / stretch)
        corners = [(random.gauss(x, radius), random.gauss(y, radius)) for _ in range(4)]
        match random.choice(kinds):
            case "ellipse":
                draw.ellipse(box, grey)
            case "ring":
                draw.ellipse(box, outline=grey, width=random.randint(1, 6))
            case "box":
                draw.rectangle(box, grey)
            case "polygon":
                draw.polygon(corners, grey)
            case "line":
                draw.line(corners, grey, random.randint(1, 8))
    return tile.reduce(2).filter(ImageFilter.GaussianBlur(random.uniform(0, 1.5)))


def _text() -> Image.Image:
    tile = Image.new("L", (TILE, TILE), random.randint(150, 255))
    draw, height = ImageDraw.Draw(tile), int(8 * 8 ** random.random())
    font, ink = ImageFont.load_default(height), random.randint(0, 90)
    for y in range(0, TILE, int(height * random.uniform(1, 1.6))):
        line = "".join(random.choices(string.ascii_letters + string.digits + ".,-()=" + " " * 12, k=70))
        draw.text((0, y), line, ink, font)
    return tile
