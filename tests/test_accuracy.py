"""Floors on real photos, through the command line, with the shipped model and default settings."""

import pytest
import torch
from PIL import Image

from vvtorch import Gallery
from vvtorch.data.points import read_points
from vvtorch.data.protocols import read_protocol
from vvtorch.experiments.conditions import spoil


@pytest.fixture
def answers(cli, faces, tmp_path):
    """For each probe of a protocol: its person, whether they are enrolled, and the line of its largest face."""

    def run(name):
        protocol, folder = read_protocol(faces, name), tmp_path / "enrolled"
        folder.mkdir()
        for record in protocol.enrolled:
            (folder / f"{record.person}.jpg").symlink_to((faces / record.file).resolve())
        assert cli("enroll", tmp_path / "people.db", folder, "--face", 1).status == 0
        done = cli("identify", tmp_path / "people.db", *(faces / r.file for r in protocol.probes), "--json")
        lines, known = {line["file"]: line for line in done.lines[::-1]}, {r.person for r in protocol.enrolled}
        return [(r.person, r.person in known, lines[str(faces / r.file)]) for r in protocol.probes]

    return run


def share(flags):
    return sum(flags) / len(flags)


@pytest.mark.parametrize(
    ("name", "floor"),
    [("london", 0.99), ("london-turned", 0.99), ("pointing-wide", 0.97), ("orl", 0.98), ("london-profile", 0.65)],
)
def test_rank_1(answers, name, floor):
    assert share([[c["name"] for c in line["candidates"][:1]] == [who] for who, _, line in answers(name)]) >= floor


@pytest.mark.parametrize(
    ("name", "floor"), [("london-strangers", 0.9), ("orl-strangers", 0.93), ("cfp-strangers", 0.7)]
)
def test_strangers_are_not_named(answers, name, floor):
    results = answers(name)
    assert share([line["status"] == "match" for _, known, line in results if not known]) <= 0.02
    assert share([line["name"] == who for who, known, line in results if known]) >= floor


@pytest.mark.parametrize("kind", ["masked", "sunglasses", "blurred"])
def test_a_spoilt_photo_does_not_lend_its_name_to_strangers_spoilt_alike(model, faces, tmp_path, kind):
    fronts = read_protocol(faces, "london").enrolled
    landmarks = read_points(faces / "landmarks.npz")
    spoilt = [spoil(Image.open(faces / r.file), landmarks[r.file].numpy(), kind, r.file) for r in fronts[27:]]
    with Gallery(tmp_path / "people.db", model) as gallery:
        gallery.enroll_many((record.person, faces / record.file) for record in fronts[:27])
        gallery.enroll_many(zip("abcd", spoilt, strict=False))
        named = [found[0].name for found in gallery.identify_many(spoilt)]
    assert named[:4] == list("abcd")
    assert sum(name is not None for name in named[4:]) <= 1


def test_enrolment_calls_masked_photos_too_poor_and_seldom_ordinary_ones(model, faces):
    def share_too_poor(photos):
        batches = model.run(photos, subject="central")
        return share(torch.cat([model.too_poor(batch.embeddings) for batch in batches]).tolist())

    ordinary = [faces / record.file for record in read_protocol(faces, "cfp-frontal").enrolled]
    assert share_too_poor(ordinary) <= 0.05
    found = model.run(ordinary[:20], subject="central", colour=True)
    masked = [
        spoil(page.picture.image, batch.found.landmarks[page.faces[0].index].numpy(), "masked", page.photo.parts[-3])
        for batch in found
        for page in batch.pages
    ]
    assert share_too_poor(masked) >= 0.3
