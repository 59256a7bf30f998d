"""Faceless pictures that need no photos: shapes, text and charts. They use Python's global generator."""

import random
import string

from PIL import Image, ImageDraw, ImageFilter, ImageFont

TILE = 256
"""The side of each picture."""

_KINDS = ("ellipse", "ring", "box", "polygon", "line")
_LETTERS = string.ascii_letters + string.digits + ".,-()=" + " " * 12


def drawn_shapes() -> Image.Image:
    """Overlapping shapes with the power-law sizes of natural scenes (the dead-leaves model)."""
    side = 2 * TILE  # Drawn large and then reduced, for smooth edges.
    tile = Image.new("L", (side, side), random.randrange(256))
    draw = ImageDraw.Draw(tile)
    smallest = random.uniform(3, 14)
    kinds = random.sample(_KINDS, random.randint(1, len(_KINDS)))
    for _ in range(int(12000 / smallest**1.3)):  # Enough to cover the tile.
        radius = min(smallest / random.uniform(1e-3, 1) ** 0.6, side / 3)
        x, y = random.uniform(0, side), random.uniform(0, side)
        _draw_shape(draw, kinds, x, y, radius, random.randrange(256))
    return tile.reduce(2).filter(ImageFilter.GaussianBlur(random.uniform(0, 1.5)))


def drawn_text() -> Image.Image:
    """Lines of random letters, from 8 to 64 pixels high."""
    tile = Image.new("L", (TILE, TILE), random.randint(150, 255))
    draw = ImageDraw.Draw(tile)
    height = int(8 * 8 ** random.random())
    font = ImageFont.load_default(height)
    ink = random.randint(0, 90)
    for y in range(0, TILE, int(height * random.uniform(1, 1.6))):
        draw.text((0, y), "".join(random.choices(_LETTERS, k=700 // height)), ink, font)
    return tile


def drawn_chart() -> Image.Image:
    """A few shapes on plain paper, as in a diagram or a logo. Half are symmetric, as a face is."""
    side = 2 * TILE
    tile = Image.new("L", (side, side), random.choice([255, random.randrange(256)]))
    draw = ImageDraw.Draw(tile)
    kinds = random.sample(_KINDS, random.randint(1, len(_KINDS)))
    for _ in range(random.randint(5, 80)):
        x, y = random.gauss(side / 2, side / 5), random.gauss(side / 2, side / 5)
        _draw_shape(draw, kinds, x, y, 5 * 25 ** random.random() ** 2, random.randrange(256))
    if random.random() < 0.5:
        tile.paste(tile.crop((0, 0, TILE, side)).transpose(Image.Transpose.FLIP_LEFT_RIGHT), (TILE, 0))
    return tile.reduce(2)


def _draw_shape(draw: ImageDraw.ImageDraw, kinds: list[str], x: float, y: float, radius: float, grey: int) -> None:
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
