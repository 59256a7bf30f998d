"""`demo`: the whole job on people drawn from the prior, with no data and no network."""

import tempfile
from argparse import Namespace
from pathlib import Path

import torch
from PIL import Image

from vvtorch.cli.setup import chosen_model
from vvtorch.data.images import read_image
from vvtorch.data.samples import portrait
from vvtorch.gallery.gallery import Gallery
from vvtorch.pictures import expect_picture_path, on_backdrop, save_picture, sheet
from vvtorch.synthesis import SyntheticPeople

_NAMES = ["Ada", "Ben", "Cleo", "Dev", "Eve", "Femi"]
_POSES = [(30.0, 0.0), (-30, 10), (20, -15), (-25, -10), (35, 10), (-15, 15), (20, 0), (-20, 5)]
"""One for each name, and then for two strangers."""


@torch.inference_mode()
def demo(args: Namespace) -> int:
    """Enrol six people from the front, identify them turned beside two strangers, and turn a real portrait."""
    expect_picture_path(args.output)
    model = chosen_model(args)
    people = SyntheticPeople(model.prior)
    fronts = people(list(range(len(_NAMES))), torch.zeros(2)).image
    turned = people(list(range(len(_POSES))), torch.tensor(_POSES)).image
    with tempfile.TemporaryDirectory() as folder, Gallery(Path(folder, "demo.db"), model) as gallery:
        gallery.enroll_many(zip(_NAMES, fronts, strict=True))
        results = [faces[0] for faces in gallery.identify_many(turned)]

    truths = _NAMES + [None] * (len(_POSES) - len(_NAMES))
    answers = [result.name or result.status for result in results]
    print(f"Enrolled {len(_NAMES)} synthetic people from one frontal picture each, then showed them turned.\n")
    print("shown        yaw  pitch  answer    score  needed")
    for truth, (yaw, pitch), result, answer in zip(truths, _POSES, results, answers, strict=True):
        scores = f"{result.score or 0:6.2f} {result.threshold or 0:7.2f}"
        print(f"{truth or 'a stranger':<11} {yaw:4.0f} {pitch:6.0f}  {answer:<8} {scores}")
    right = sum(result.name == truth for result, truth in zip(results, truths, strict=True))
    print(f"\n{right} of {len(results)} right. Synthetic people are easier than photos.")

    views = on_backdrop(model.views(read_image(portrait()).to(model.device)))[0]
    parts = [
        sheet(fronts, len(_POSES), _NAMES, "Synthetic people, enrolled from one picture each"),
        sheet(turned, len(_POSES), answers, "The answers for them turned, and for two strangers"),
        sheet(views, 5, title="Virtual views of one real photo: Grace Hopper (U.S. Navy, public domain)"),
    ]
    size = max(part.width for part in parts), sum(part.height for part in parts)
    picture = Image.new("RGB", size, "white")
    top = 0
    for part in parts:
        picture.paste(part, (0, top))
        top += part.height
    save_picture(picture, args.output)
    print(f"Wrote {args.output}, which also shows the virtual views of a real portrait.")
    return 0
