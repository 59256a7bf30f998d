"""`views` and `frontalize`."""

import contextlib
import math
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from vvtorch import synthesis
from vvtorch.cli.output import say
from vvtorch.cli.setup import chosen_model
from vvtorch.data.images import decode, read_image
from vvtorch.errors import FaceError, UsageError
from vvtorch.faces import Faces
from vvtorch.model import Model
from vvtorch.nn import LinearBasis, Prior, RegularizationNetwork, Segments, eye_normalised
from vvtorch.pictures import expect_picture_path, on_backdrop, save_picture, sheet

_CROP = 192, 48
"""The pixels a side, and between the eyes, of the example-based methods' crops."""

_TURNERS: dict[str, Callable[[], synthesis.Synthesizer]] = {
    "parallel": lambda: synthesis.ParallelDeformation(Segments(), Segments(), 0),
    "closest": lambda: synthesis.ParallelDeformation(Segments(), Segments(), "closest"),
    "combination": lambda: synthesis.ParallelDeformation(Segments(), Segments(), "combination"),
    "linear": lambda: synthesis.LinearClasses(Segments(), texture=LinearBasis(0.1)),
    "linear-shape": lambda: synthesis.LinearClasses(Segments(), texture=LinearBasis(0.1), shape=LinearBasis(0.3)),
    "network": lambda: synthesis.LinearClasses(Segments(), texture=RegularizationNetwork(8.0)),
}


_SWEEP, _FRAMES, _FRAME_MS = (40.0, 8.0), 36, 70
"""An animation goes once around an ellipse of these yaw and pitch, in this many frames of this length."""
_FILLED_TINT = (0.1, 0.45, 1.0)


@torch.inference_mode()
def views(args: Namespace) -> int:
    """Draw the virtual views of the largest face in a photo, as a sheet or an animation."""
    if args.animate and (args.method != "prior" or args.output.suffix.lower() not in (".gif", ".webp", ".png")):
        raise UsageError("--animate takes the default --method, and writes a .gif, .webp or .png")
    with _photo(args, args.output) as (model, photo):
        if args.method != "prior":
            virtual = _by_example(args.method, model.prior, eye_normalised(model.faces(photo), *_CROP))
        else:
            virtual = model.views(photo, _sweep() if args.animate else None)
    images = on_backdrop(virtual)[0]
    if args.animate:
        first, *others = map(_as_picture, images)
        save_picture(first, args.output, save_all=True, append_images=others, duration=_FRAME_MS, loop=0)
    else:
        save_picture(sheet(images, columns=min(5, len(images))), args.output)
    say(f"wrote {args.output}")
    return 0


@torch.inference_mode()
def frontalize(args: Namespace) -> int:
    """Draw a face from the front, and again with what was filled in from the mirror tinted."""
    marked = args.output.with_stem(f"{args.output.stem}-filled")
    with _photo(args, args.output, marked) as (model, photo):
        view, filled = model.frontalize(photo)
    image = on_backdrop(view)[0]
    tint = image.new_tensor(_FILLED_TINT)[:, None, None]
    save_picture(_as_picture(image), args.output)
    save_picture(_as_picture(image.lerp(tint, filled[0] / 2)), marked)
    say(f"wrote {args.output}, and {marked}, in which blue marks what was filled in from the other side")
    return 0


@contextlib.contextmanager
def _photo(args: Namespace, *outputs: Path) -> Iterator[tuple[Model, Tensor]]:
    """The command's model and photo, once it is clear that the `outputs` may be written."""
    for output in outputs:
        expect_picture_path(output)
        if output.resolve() == Path(args.photo).resolve():
            raise UsageError(f"{output}: that would overwrite the photo")
    model = chosen_model(args)
    try:
        yield model, read_image(args.photo).to(model.device)
    except FaceError:
        raise FaceError(f"{args.photo}: no face found") from None


def _sweep() -> Tensor:
    angle = torch.arange(_FRAMES) * (2 * math.pi / _FRAMES)
    return torch.stack([angle.sin(), angle.cos()], 1) * torch.tensor(_SWEEP)


def _as_picture(image: Tensor) -> Image.Image:
    return decode(image.clamp(0, 1), colour=True).image


def _by_example(method: str, prior: Prior, face: Faces) -> Faces:
    """The model holds no photos, so the prototypes are drawn from its prior, starting at the face's own pose."""
    if method == "mirror":
        return synthesis.Mirrored(synthesis.RealView(), prior)(face)
    if method == "expression":
        return synthesis.virtual_expression().fit(eye_normalised(synthesis.smiling_examples(prior), *_CROP))(face)
    if method == "lighting":
        examples = synthesis.lighting_examples(prior, torch.cat([torch.zeros(1, 2), synthesis.pose_grid(70, 40)]))
        return synthesis.virtual_lighting().fit(eye_normalised(examples, *_CROP))(face)[:, 1:]
    examples = synthesis.turning_examples(prior, torch.cat([face.pose, synthesis.pose_grid().to(face.pose)]))
    return _TURNERS[method]().fit(eye_normalised(examples, *_CROP))(face)[:, 1:]
