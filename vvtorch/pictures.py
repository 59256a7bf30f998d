"""Pictures for people to look at: sheets of views, and why a face got its answer."""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from vvtorch import ops
from vvtorch.data.images import decode
from vvtorch.errors import UsageError
from vvtorch.faces import Faces
from vvtorch.gallery.gallery import Gallery, Identification
from vvtorch.gallery.portraits import face_in, open_crop
from vvtorch.nn.prior import Prior
from vvtorch.recognition import PatchRecognizer
from vvtorch.synthesis import PriorDeformation

_GAP, _LINE, _BACKDROP = 4, 24, 0.6


def expect_picture_path(path: Path) -> None:
    """Raise before any work is done if a picture cannot be saved under this name."""
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp"):
        raise UsageError(f"{path}: expected the name of a picture, such as sheet.png")


def on_backdrop(views: Faces) -> Tensor:
    """The views' images, fading to plain grey where nothing was seen."""
    seen = (ops.blur(views.valid.to(views.image.dtype), 1.0) * 2 - 1).clamp(0, 1) * views.valid
    return _BACKDROP + (views.image - _BACKDROP) * seen


def sheet(images: Tensor, columns: int, captions: Sequence[str] = (), title: str = "") -> Image.Image:
    """Images (N, C, H, W) in rows, with any captions beneath them and a title above."""
    height, width = images.shape[-2] + _GAP + _LINE * bool(captions), images.shape[-1] + _GAP
    top, rows = _GAP + _LINE * bool(title), -(-len(images) // columns)
    page = Image.new("RGB", (columns * width + _GAP, top + rows * height), "white")
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(16)
    draw.text((_GAP, _GAP), title, "black", font)
    for index, (image, caption) in enumerate(zip(images, captions or [""] * len(images), strict=True)):
        x, y = _GAP + index % columns * width, top + index // columns * height
        page.paste(decode(image.clamp(0, 1), colour=True).image, (x, y))
        draw.text((x, y + images.shape[-2] + 2), caption, "black", font)
    return page


@torch.inference_mode()
def explain(gallery: Gallery, file: str, faces: list[Identification], folder: Path) -> None:
    """Draw each face beside its best candidate's virtual view at that pose, and a map of where they agree."""
    faces = [face for face in faces if face.candidates]
    if not faces:
        return
    model, picture, pixels = gallery.model, decode(file, colour=True), 256
    recognizer = model.recognizer
    if not isinstance(recognizer, PatchRecognizer):
        raise UsageError("only the default recognizer's answers can be explained")
    turn = PriorDeformation(model.prior, pixels)
    for face in faces:
        best = face.candidates[0]
        stored = gallery.store.portraits([best.photo]).get(best.photo)
        if stored is None or face.frame is None:
            continue
        frame = [value / picture.scale for value in face.frame[:3]] + face.frame[3:]
        sources = (picture, frame), (open_crop(stored, colour=True), stored.frame)
        probe, enrolled = (face_in(model, photo, where) for photo, where in sources)
        shown, view = (turn(face_in(model, photo, where, turn.crop), probe.pose)[:, 0] for photo, where in sources)
        agreement = recognizer.agreement(*map(recognizer.describe, (probe, enrolled)))
        # The map is on the recognizer's texture. Widen it to the views' own, and turn it like the face.
        margin = round(pixels * (1 - recognizer.vectorizer.span / Prior.SPAN) / 2)
        agreement = F.pad(F.interpolate(agreement, pixels - 2 * margin, mode="bilinear"), [margin] * 4)
        agreement, _ = turn.vectorizer.render(agreement, shown.landmarks)
        tint = torch.cat([-agreement, agreement, -agreement.abs()], 1) * 0.6
        tiles = torch.cat([on_backdrop(shown), on_backdrop(view), on_backdrop(shown).mean(1, keepdim=True) + tint])
        captions = ["the face", f"{best.name}, turned alike", "green: agree, red: differ"]
        title = f"{face.status}: score {best.score:.2f}, needed {face.threshold:.2f}"
        _save_new(sheet(tiles, 3, captions, title), folder, re.sub(r"[^\w-]+", "_", Path(file).stem)[:50])


def _save_new(picture: Image.Image, folder: Path, stem: str) -> None:
    """Save under the first free number, so that nothing is overwritten."""
    for number in itertools.count(1):
        path = folder / f"{stem}-{number}.png"
        try:
            path.touch(0o600, exist_ok=False)
        except FileExistsError:
            continue
        return picture.save(path)
    return None
