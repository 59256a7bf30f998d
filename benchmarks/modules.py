"""The pipeline as Python calls it, on pixels that are in memory already. Needs no face set."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torchvision.utils import make_grid

import vvtorch
from benchmarks.harness import race
from benchmarks.options import Options
from vvtorch.synthesis import SyntheticPeople
from vvtorch.synthesis.transform import RandomTurn


def run(options: Options) -> Iterator[dict[str, Any]]:
    """A row for each call. Photos are 450² pictures of synthetic people, or those pasted into larger ones."""
    model = options.load_model()
    count = 1024 if options.device.type == "cuda" else 64
    with torch.no_grad():
        people = SyntheticPeople(model.prior)(list(range(count)), torch.tensor([15.0, 0])).image
        photos = F.interpolate(people, 450, mode="bilinear")
    large = F.pad(photos[0], (1000, 2550, 1000, 1550))
    crowd = make_grid(people[:64])
    mixed = [F.pad(photo, (0, extra, 0, extra)) for extra, photo in enumerate(photos[:64])]
    turn = RandomTurn(model.finder, model.prior)
    inferring = torch.no_grad()

    def backward() -> None:
        probes = photos[:8].clone().requires_grad_()
        torch.autograd.grad(model(probes, photos[8:16]).sum(), probes)

    with tempfile.TemporaryDirectory() as folder, vvtorch.Gallery(Path(folder, "people.db"), model) as gallery:
        gallery.enroll_many((str(person), photo) for person, photo in enumerate(photos[:64]))
        calls: dict[str, tuple[Callable[[], object], int]] = {
            "model, one pair": (inferring(lambda: model(photos[:1], photos[1:2])), 2),
            "model, batched": (inferring(lambda: model(*photos.chunk(2))), count),
            "model, with backward": (backward, 16),
            "model, 12 megapixels": (inferring(lambda: model.describe(large)), 1),
            "views, one": (inferring(lambda: model.views(photos[:1])), 1),
            "views, batched": (inferring(lambda: model.views(photos[:4])), 4),
            "RandomTurn": (lambda: turn(photos[0]), 1),
            "Gallery, one size": (lambda: list(gallery.identify_many(photos)), count),
            "Gallery, all sizes different": (lambda: list(gallery.identify_many(mixed)), 64),
            "Gallery, 64 faces in one photo": (lambda: gallery.identify(crowd), 64),
        }
        for name, (call, items) in calls.items():
            if options.only in name:
                timing = race({name: call})[name]
                yield {"Call": name, "ms a face": timing.seconds / items * 1e3, "Peak MB": round(timing.megabytes)}
