"""Pictures of why a face got its answer."""

import itertools
import re
from pathlib import Path

import torch
import torch.nn.functional as F
from PIL import Image

from vvtorch.data.batches import Stack
from vvtorch.data.images import decode
from vvtorch.errors import UsageError
from vvtorch.gallery.gallery import Gallery, Identification
from vvtorch.gallery.portraits import found_near, open_crop
from vvtorch.nn.prior import Prior
from vvtorch.pictures import on_backdrop, sheet
from vvtorch.recognition import PatchRecognizer
from vvtorch.synthesis import PriorDeformation


@torch.inference_mode()
def explain(gallery: Gallery, turn: PriorDeformation, file: str, faces: list[Identification], folder: Path) -> None:
    """Draw each face beside its best candidate's virtual view at that pose, and a map of where they agree."""
    faces = [face for face in faces if face.candidates]
    if not faces:
        return
    model, picture, pixels = gallery.model, decode(file, colour=True), turn.vectorizer.pixels
    recognizer = model.recognizer
    if not isinstance(recognizer, PatchRecognizer):
        raise UsageError("only the default recognizer's answers can be explained")
    photo = Stack([picture], model.device, model.dtype)
    for face in faces:
        best = face.candidates[0]
        stored = gallery.store.portraits([best.photo]).get(best.photo)
        if stored is None or face.frame is None:
            continue
        frame = [value / picture.scale for value in face.frame[:3]] + face.frame[3:]
        crop = Stack([open_crop(stored, colour=True)], model.device, model.dtype)
        sources = (photo, found_near(model, photo, frame)), (crop, found_near(model, crop, stored.frame))
        probe, enrolled = (stack.faces(found, colour=True) for stack, found in sources)
        shown, view = (turn(stack.faces(found, turn.crop, colour=True), probe.pose)[:, 0] for stack, found in sources)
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
