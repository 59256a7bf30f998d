"""Grouping unknown faces beside dlib's Chinese whispers, and `sort` beside `identify`."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import comb
from pathlib import Path
from typing import Any

import dlib
import numpy as np
import torch
import torch.nn.functional as F

from benchmarks.commands import cost
from benchmarks.galleries import enrolled
from benchmarks.harness import peak, timed
from benchmarks.options import Options
from vvtorch import Model
from vvtorch.archive import group
from vvtorch.data.folds import TEST_FOLDS
from vvtorch.data.protocols import read_protocol
from vvtorch.data.sets import MOST_LFW_PHOTOS, read_set
from vvtorch.faces import Embeddings

MANY_FACES, MANY_PHOTOS = 20_000, 5000
_WHISPERS = 0.5
"""The distance that dlib's own example of clustering uses."""


@torch.inference_mode()
def run(options: Options) -> Iterator[dict[str, Any]]:
    """The quality of groups of LFW's test people, their cost, and the cost of whole commands."""
    model = options.load_model()
    lfw = [record for record in read_set(options.faces, "lfw") if (record.number or 0) <= MOST_LFW_PHOTOS]
    tested = [record for record in lfw if record.fold in TEST_FOLDS]
    files = [options.faces / record.file for record in tested]
    people = [record.person for record in tested]
    if options.only in "groups":
        results = [result for result in model.run(files, subject="central") if result.embeddings]
        found = [page.index for result in results for page in result.pages if page.faces]
        embeddings = Embeddings.cat([result.embeddings for result in results if result.embeddings])
        del results
        yield _quality("vvtorch", people, [[found[place] for place in places] for places in group(model, embeddings)])
        yield _quality("dlib", people, _whispers(options.peers()[0].describe_cached(files, True, options.cache)))
        yield _cost(model, embeddings)
    if options.only in "sort":
        yield from _commands(options, [options.faces / record.file for record in lfw[:MANY_PHOTOS]])


def _whispers(vectors: np.ndarray) -> list[list[int]]:
    found = np.flatnonzero(np.isfinite(vectors[:, 0]))
    labels = np.array(dlib.chinese_whispers_clustering([dlib.vector(v.tolist()) for v in vectors[found]], _WHISPERS))
    return [found[labels == label].tolist() for label in set(labels)]


def _quality(by: str, people: Sequence[str], groups: list[list[int]]) -> dict[str, Any]:
    """Of pairs of photos. One with no face found is in no group."""

    def alike(names: Sequence[str]) -> int:
        return sum(comb(count, 2) for count in Counter(names).values())

    right = sum(alike([people[place] for place in places]) for places in groups)
    joined = sum(comb(len(places), 2) for places in groups)
    return {
        "Groups by": by,
        "Photos": len(people),
        "Precision": 100 * right / joined,
        "Recall": 100 * right / alike(people),
    }


def _cost(model: Model, real: Embeddings) -> dict[str, Any]:
    """Real faces many times over, each time with another order of the vector's numbers, as other people."""
    times = -(-MANY_FACES // len(real))
    copies = [replace(real, vector=real.vector[:, torch.randperm(real.vector.shape[1])]) for _ in range(times)]
    many = Embeddings.cat(copies)[:MANY_FACES]
    many = replace(many, vector=F.normalize(many.vector, dim=1))
    seconds: list[float] = []
    megabytes = peak(lambda: seconds.append(timed(lambda: group(model, many))))
    return {"Faces grouped": len(many), "Seconds": seconds[0], "Peak MB": round(megabytes)}


def _commands(options: Options, photos: list[Path]) -> Iterator[dict[str, Any]]:
    model = ["--device", options.device, *(["--model", options.model] if options.model else [])]
    with (
        tempfile.TemporaryDirectory() as folder,
        enrolled(options, read_protocol(options.faces, "cfp-frontal")) as gallery,
    ):
        heap = Path(folder, "heap")
        heap.mkdir()
        for photo in photos:
            shutil.copy(photo, heap)
        sort = ["sort", gallery.store.path, heap, "-o", Path(folder, "sorted"), *model]
        commands = {"identify": ["identify", gallery.store.path, heap, *model], "sort": sort, "sort again": sort}
        for name, arguments in commands.items():
            seconds, megabytes = cost(arguments)
            yield {f"On {len(photos)} photos": name, "Seconds": seconds, "Peak MB": round(megabytes)}
