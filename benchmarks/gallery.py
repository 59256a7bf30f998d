"""A gallery of thousands of real people: its size, its speed, and whether its shortlist loses anybody."""

import functools
import shutil
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from benchmarks.commands import beside_torch
from benchmarks.galleries import enrolled
from benchmarks.harness import race, resident, timed
from benchmarks.options import Options
from vvtorch import Gallery, Model
from vvtorch.data.protocols import read_protocol
from vvtorch.data.sets import read_set
from vvtorch.faces import Embeddings
from vvtorch.gallery.index import Index
from vvtorch.gallery.packing import pack

IN_MEMORY = 100_000
PROBES = 400
"""Of each protocol, evenly spaced."""


def run(options: Options) -> Iterator[dict[str, Any]]:
    """Grow `london`'s gallery by everybody in LFW, CFP and the portraits, and use it beside a small copy."""
    faces = options.faces
    london = read_protocol(faces, "london")
    # A person in both CFP and LFW is enrolled once.
    others = {
        record.person: faces / record.file
        for name in ("portraits", "lfw", "cfp")
        for record in read_set(faces, name)
        if record.number == 1 and not record.profile
    }
    with enrolled(options, london) as large:
        path = large.store.path
        with Gallery(shutil.copy(path, path.with_name("small.db")), large.model) as small:
            seconds = timed(lambda: large.enroll_many(others.items()))
            people = len(large.people())
            size = path.stat().st_size
            yield {
                "People": people,
                "Enrolment, ms a photo": 1e3 * seconds / len(others),
                "KB a person": size / people / 1e3,
            }
            for name in ("lfw-100", "cfp-frontal", "cfp-profile", "london"):
                yield _agreement(large, faces, name)
            probes = [faces / record.file for record in london.probes[::5]]
            yield from _beside_small(large, small, probes)
        model = ["--device", options.device, *(["--model", options.model] if options.model else [])]
        yield from beside_torch({"identify 1": ["identify", path, probes[0], *model]})
        yield from _in_memory(large.model, list(others.values())[-500:])


def _agreement(gallery: Gallery, faces: Path, name: str) -> dict[str, Any]:
    """The usual search, which compares a shortlist in full, against a search that compares everybody."""
    people = gallery.people()
    records = [record for record in read_protocol(faces, name).probes if record.person in people]
    records = records[:: -(-len(records) // PROBES)]
    files = [faces / record.file for record in records]
    firsts = {}
    for exhaustive in (False, True):
        # The largest face stands for the photo, which in LFW is now and then a bystander's.
        largest = (found[0] for found in gallery.identify_many(files, exhaustive=exhaustive))
        firsts[exhaustive] = [face.candidates[0].name if face.candidates else None for face in largest]

    def percent_alike(names: list[str | None], others: list[str | None]) -> float:
        return 100.0 * statistics.mean(name == other for name, other in zip(names, others, strict=True))

    truth: list[str | None] = [record.person for record in records]
    return {
        "Probes": f"{len(records)} of `{name}`",
        "Rank-1": percent_alike(firsts[False], truth),
        "Rank-1, exhaustive": percent_alike(firsts[True], truth),
        "Same first candidate": percent_alike(firsts[False], firsts[True]),
    }


def _beside_small(large: Gallery, small: Gallery, probes: list[Path]) -> Iterator[dict[str, Any]]:
    jobs: dict[str, tuple[Callable[[Gallery], object], int]] = {
        "A probe in a batch": (lambda gallery: list(gallery.identify_many(probes)), len(probes)),
        "A probe alone": (lambda gallery: gallery.identify(probes[0]), 1),
        "Add and remove a person": (lambda gallery: (gallery.enroll("new", probes[0]), gallery.remove("new")), 1),
    }
    for job, (call, count) in jobs.items():
        timings = race(
            {"ms at 62 people": functools.partial(call, small), "ms in the large": functools.partial(call, large)}
        )
        yield {"Job": job} | {name: 1e3 * timing.seconds / count for name, timing in timings.items()}


@torch.inference_mode()
def _in_memory(model: Model, photos: list[Path]) -> Iterator[dict[str, Any]]:
    """Searching alone, in an index that holds the same photos many times over."""
    embeddings = Embeddings.cat([result.embeddings for result in model.run(photos, enrolled=True) if result.embeddings])
    packed = pack(embeddings, linear=model.recognizer.linear)
    before = resident()
    index = Index(model)
    index.reserve(IN_MEMORY + len(packed))
    for start in range(0, IN_MEMORY, len(packed)):
        index.add([(photo, str(photo)) for photo in range(start, start + len(packed))], packed)
    held = resident() - before
    for batch in (1, 64):
        timing = race({"search": functools.partial(index.search, embeddings[:batch], 3)})["search"]
        yield {
            "People in memory": len(index.slots),
            "Probes at once": batch,
            "ms a probe": 1e3 * timing.seconds / batch,
            "MB, index and search": round(held + timing.megabytes),
        }
