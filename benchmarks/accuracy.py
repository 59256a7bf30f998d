"""Every protocol, from files and with default settings, beside dlib."""

import functools
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import Any

import torch
from torch import Tensor

from benchmarks.galleries import enrolled
from benchmarks.peers import Dlib
from vvtorch import Model, pretrained, read_image
from vvtorch.data.protocols import PROTOCOLS, Protocol, read_protocol


def run(device: torch.device, faces: Path, only: str) -> Iterator[dict[str, Any]]:
    """A row for each protocol and contestant, in percent; and first, for the default threshold by gallery size."""
    if only in "gallery sizes":
        yield from _by_gallery_size(pretrained().to(device), faces)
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


@torch.inference_mode()
def _by_gallery_size(model: Model, faces: Path) -> Iterator[dict[str, Any]]:
    """Every probe against random galleries without its person, and with. The last is one ORL person among London's."""

    def described(protocol: Protocol) -> tuple[Tensor, Tensor, Tensor]:
        probes, enrolled = (
            model.describe([read_image(faces / record.file).to(model.device) for record in side])
            for side in (protocol.probes, protocol.enrolled)
        )
        same = [[probe.person == record.person for record in protocol.enrolled] for probe in protocol.probes]
        return probes, enrolled, probes.new_tensor(same)

    sets = {name: described(read_protocol(faces, name)) for name in ("london", "orl")}
    cases = [("london", 1), ("london", 5), ("london", 60), ("orl", 1), ("orl", 5), ("orl", 39), ("orl among london", 1)]
    torch.manual_seed(0)
    for name, size in cases:
        (probes, enrolled, same), rates = sets[name.split()[0]], {}
        enrolled = torch.cat([enrolled, sets["london"][1]]) if "among" in name else enrolled
        tables = [f(probes, enrolled).repeat(20, 1) for f in (model.recognizer.compare, model.recognizer.likeness)]
        # Each probe's own person comes last in its order.
        order = (torch.rand_like(same.repeat(20, 1)) + same.repeat(20, 1)).argsort(1)
        rest = torch.arange(same.shape[1], len(enrolled), device=order.device).expand(len(order), -1)
        for rate, people in (("strangers_named", order[:, :size]), ("named_right", order[:, -size:].flip(1))):
            scores, likeness = (table.gather(1, torch.cat([people, rest], 1)) for table in tables)
            named = scores.amax(1) >= model.threshold(scores, likeness, scores.shape[1])
            rates[rate] = 100 * (named & ((scores.argmax(1) == 0) | (rate == "strangers_named"))).float().mean().item()
        yield {"probes": name, "gallery": size + rest.shape[1], **rates}
