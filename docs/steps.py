"""Draws the pictures of the docs, from the U.S. Navy's public-domain photo of Grace Hopper."""

from pathlib import Path

import torch
import torch.nn.functional as F

import vvtorch
from vvtorch.data.samples import portrait
from vvtorch.pictures import on_backdrop, sheet

_SIDE = 192
_DOT = (0.1, 1.0, 0.3)


@torch.no_grad()
def main() -> None:
    """Write `views.jpg` and `steps.jpg` beside this file."""
    model = vvtorch.pretrained()
    photo = vvtorch.read_image(portrait())
    sheet(on_backdrop(model.views(photo, pixels=176))[0], 5).save(Path(__file__).with_name("views.jpg"), quality=85)

    turned = model.views(photo, torch.tensor([[30.0, 0]])).image[0]
    face = model.faces(turned, _SIDE, 1.7)
    marked = face.image[0].clone()
    x, y = face.landmarks[0, :, :2].round().long().T
    marked[:, y, x] = torch.tensor(_DOT)[:, None]
    recognizer = model.get_submodule("recognizer")
    vectorized = recognizer.vectorizer(face)
    halves = recognizer.halves(face).texture[0]
    energy = recognizer.gabor.responses(halves)[:, [0, 2, 4]]
    tiles = {
        "a turned face": face.image[0],
        "1. landmarks": marked,
        "2. texture": vectorized.texture[0],
        "3. seen": (vectorized.seen * recognizer.outline)[0],
        "4. half faces": torch.cat(list(halves), -1) / 5 + 0.5,
        "4. Gabor energy": torch.cat(list(energy), -1) / 1.6,
    }
    images = torch.cat([F.interpolate(tile.expand(1, 3, -1, -1), _SIDE, mode="bilinear") for tile in tiles.values()])
    sheet(images, len(tiles), list(tiles)).save(Path(__file__).with_name("steps.jpg"), quality=88)


main()
