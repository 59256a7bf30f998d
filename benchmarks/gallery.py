"""A gallery of the 62 `london` people, grown to 10,000 with synthetic people."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import Any

import torch
from torchvision.transforms.v2.functional import to_pil_image

from benchmarks.commands import beside_torch
from benchmarks.galleries import enrolled
from benchmarks.harness import race, timed
from benchmarks.peers import Dlib
from vvtorch import Gallery
from vvtorch.data.protocols import read_protocol
from vvtorch.gallery.index import Index
from vvtorch.synthesis import SyntheticPeople

SIZES, IN_MEMORY = (1000, 10_000), 100_000


@torch.inference_mode()
def _photos(gallery: Gallery, people: range, yaw: float) -> list[Path]:
    """JPEG files of synthetic people, as large as London's photos and faces."""
    draw, files = SyntheticPeople(gallery.model.prior), []
    for start in range(0, len(people), 32):
        batch = list(people[start : start + 32])
        for person, image in zip(batch, draw(batch, torch.tensor([yaw, 0.0])).image, strict=True):
            files.append(gallery.store.path.with_name(f"synthetic{person}.{yaw:.0f}.jpg"))
            to_pil_image(image).resize((400, 400)).save(files[-1], quality=90)
    return files


def run(device: torch.device, faces: Path, only: str) -> Iterator[dict[str, Any]]:
    """Rows for growing the gallery, and then for using it beside a copy that stayed small."""
    london, peer = read_protocol(faces, "london"), Dlib()
    probes = [faces / record.file for record in london.probes]
    with enrolled(faces, london, device) as large:
        path = large.store.path
        small = Gallery(shutil.copy(path, path.with_name("small.db")), large.model)
        for size in SIZES:
            files = _photos(large, range(len(large.people()), size), 0)
            ours = timed(lambda files=files: large.enroll_many((f.stem, f) for f in files)) / len(files)  # type: ignore[misc]
            theirs = timed(lambda files=files: peer.enroll(files[:30])) / 30  # type: ignore[misc]
            row = {"people": len(large.people()), "enrol_ms": ours * 1e3, "over_dlib": theirs / ours}
            yield row | {"kb_a_person": path.stat().st_size / size / 1e3}

        turned = _photos(large, range(100, 2100), 25)
        for kind, files, truth in (
            ("london", probes, [record.person for record in london.probes]),
            ("synthetic", turned, [file.name.split(".")[0] + ".0" for file in turned]),
        ):
            quick, full = ([f[0] for f in large.identify_many(files, exhaustive=flag)] for flag in (False, True))
            first, exact = ([[c.name for c in face.candidates[:1]] for face in side] for side in (quick, full))
            yield {
                "probes": kind,
                "rank1": 100.0 * mean(a == [b] for a, b in zip(first, truth, strict=True)),
                "named_right": 100.0 * mean(a.name == b for a, b in zip(quick, truth, strict=True)),
                "agree_with_exhaustive": 100.0 * mean(a == b for a, b in zip(first, exact, strict=True)),
            }

        jobs = {
            "a probe in a batch": (lambda g: list(g.identify_many(probes)), len(probes)),
            "a probe alone": (lambda g: g.identify(probes[0]), 1),
            "add and remove": (lambda g: (g.enroll("new", probes[0]), g.remove("new")), 1),
        }
        for job, (call, count) in jobs.items():
            timings = race({"small": lambda c=call: c(small), "large": lambda c=call: c(large)}, 3)  # type: ignore[misc]
            few, many = (timing.seconds / count * 1e3 for timing in timings.values())
            yield {"job": job, "ms_at_62": few, "ms_at_10000": many, "ratio": many / few}
        where = ["--device", device]
        yield from beside_torch({f"identify {n}": ["identify", path, *probes[:n], *where] for n in (1, 310)})
        yield from _in_memory(large, probes[:64])


@torch.inference_mode()
def _in_memory(gallery: Gallery, probes: list[Path]) -> Iterator[dict[str, Any]]:
    """Matching alone, in an index of the gallery's rows repeated."""
    model, index = gallery.model, Index(gallery.model)
    stored = gallery.store.features(sorted(gallery.store.ids()), model.fingerprint())
    rows = torch.stack([torch.frombuffer(bytearray(vector or b""), dtype=torch.float16) for *_, vector in stored])
    index.reserve(IN_MEMORY)
    while len(index.slots) < IN_MEMORY:
        index.add([(i, str(i)) for i in range(len(index.slots), len(index.slots) + len(rows))], rows)
    described = rows[: len(probes)].to(model.device, model.dtype)
    for count in (1, len(probes)):
        seconds = race({"": lambda n=count: index.search(described[:n], 3)})[""].seconds  # type: ignore[misc]
        yield {"rows": len(index.slots), "batch": count, "match_ms_a_probe": seconds / count * 1e3}
