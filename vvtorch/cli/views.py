"""`views`."""

from argparse import Namespace
from collections.abc import Callable

import torch

from vvtorch import synthesis
from vvtorch.cli.output import say
from vvtorch.data.images import read_image
from vvtorch.devices import pick_device
from vvtorch.errors import FaceError, UsageError
from vvtorch.faces import Faces
from vvtorch.model import pretrained
from vvtorch.nn import LinearBasis, Prior, RegularizationNetwork, Segments, eye_normalised
from vvtorch.pictures import expect_picture_path, on_backdrop, sheet

_CROP = 192, 48

_TURNERS: dict[str, Callable[[], synthesis.Synthesizer]] = {
    "parallel": lambda: synthesis.ParallelDeformation(Segments(), Segments(), 0),
    "closest": lambda: synthesis.ParallelDeformation(Segments(), Segments(), "closest"),
    "combination": lambda: synthesis.ParallelDeformation(Segments(), Segments(), "combination"),
    "linear": lambda: synthesis.LinearClasses(Segments(), texture=LinearBasis(0.1)),
    "linear-shape": lambda: synthesis.LinearClasses(Segments(), texture=LinearBasis(0.1), shape=LinearBasis(0.3)),
    "network": lambda: synthesis.LinearClasses(Segments(), texture=RegularizationNetwork(8.0)),
}


@torch.inference_mode()
def views(args: Namespace) -> int:
    """Draw the virtual views of the largest face in a photo."""
    expect_picture_path(args.output)
    device = pick_device(args.device)
    photo, model = read_image(args.photo).to(device), pretrained(args.model).to(device)
    if args.output.exists() and args.output.samefile(args.photo):
        raise UsageError(f"{args.output}: the sheet would overwrite the photo")
    try:
        if args.method == "prior":
            virtual = model.views(photo)
        else:
            virtual = _by_example(args.method, model.prior, eye_normalised(model.faces(photo), *_CROP))
    except FaceError:
        raise FaceError(f"{args.photo}: no face found") from None
    images = on_backdrop(virtual)[0]
    sheet(images, columns=min(5, len(images))).save(args.output)
    say(f"wrote {args.output}")
    return 0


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
