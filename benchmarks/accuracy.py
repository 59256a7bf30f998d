"""Every protocol, from files and with default settings, beside dlib."""

import functools
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import Any

import torch

from benchmarks.galleries import enrolled
from benchmarks.peers import Dlib
from vvtorch.data.protocols import PROTOCOLS, read_protocol


def run(device: torch.device, faces: Path, only: str) -> Iterator[dict[str, Any]]:
    """A row for each protocol and contestant, in percent."""
    peer = Dlib()
    peer.describe = functools.cache(peer.describe)  # type: ignore[method-assign]
    for protocol in (
        read_protocol(faces, name) for name in PROTOCOLS if only in name and name not in ("london-18", "pointing-all")
    ):
        people, files = [r.person for r in protocol.enrolled], [faces / r.file for r in protocol.probes]
        with enrolled(faces, protocol, device) as gallery:
            largest = [found[0] for found in gallery.identify_many(files)]
        ours = [(face.candidates[0].name if face.candidates else None, face.status == "match") for face in largest]
        known = peer.enroll(faces / record.file for record in protocol.enrolled)
        theirs = [
            (None if i is None else people[i], bool(named)) for i, named in (peer.identify(f, known) for f in files)
        ]
        for by, answers in (("vvtorch", ours), ("dlib", theirs)):
            pairs = list(zip(protocol.probes, answers, strict=True))
            members = [(best == probe.person, named) for probe, (best, named) in pairs if probe.person in people]
            strangers = [named for probe, (_, named) in pairs if probe.person not in people]
            row = {"protocol": protocol.name, "by": by, "rank1": 100.0 * mean(right for right, _ in members)}
            row["named_right"] = 100.0 * mean(right and named for right, named in members)
            yield row | ({"strangers_named": 100.0 * mean(strangers)} if strangers else {})
