"""`views`."""

from argparse import Namespace

import torch

from vvtorch.cli.output import say
from vvtorch.data.images import read_image
from vvtorch.devices import pick_device
from vvtorch.errors import FaceError, UsageError
from vvtorch.model import pretrained
from vvtorch.pictures import expect_picture_path, on_backdrop, sheet


@torch.inference_mode()
def views(args: Namespace) -> int:
    """Draw the largest face in a photo at fifteen poses."""
    expect_picture_path(args.output)
    device, photo = pick_device(args.device), read_image(args.photo)
    if args.output.exists() and args.output.samefile(args.photo):
        raise UsageError(f"{args.output}: the sheet would overwrite the photo")
    try:
        virtual = pretrained(args.model).to(device).views(photo.to(device))
    except FaceError:
        raise FaceError(f"{args.photo}: no face found") from None
    sheet(on_backdrop(virtual)[0], columns=5).save(args.output)
    say(f"wrote {args.output}")
    return 0
