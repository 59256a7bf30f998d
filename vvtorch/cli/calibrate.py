"""`calibrate`."""

from argparse import Namespace

from vvtorch import calibration
from vvtorch.cli.output import say
from vvtorch.cli.setup import chosen_model
from vvtorch.model_file import expect_model_path


def calibrate(args: Namespace) -> int:
    """Fit a model to a folder of people, print what was measured, and write it."""
    expect_model_path(args.output)
    calibrated = calibration.calibrate(chosen_model(args), args.folder)
    calibrated.model.save(args.output)
    print(calibrated)
    say(f"wrote {args.output}; give it as --model")
    return 0
