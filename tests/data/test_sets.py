import csv
from collections import defaultdict

import pytest

from vvtorch.data.points import read_points
from vvtorch.data.protocols import PROTOCOLS, read_draws, read_protocol
from vvtorch.data.prototypes import prototypes_among
from vvtorch.data.sets import EVERYDAY_SETS, read_set, training_records
from vvtorch.errors import DataError


def test_readers_agree_with_the_index(faces):
    with (faces / "index.csv").open() as file:
        index = {row["file"]: row for row in csv.DictReader(file)}
    records = [record for name in ("london", "pointing04", "orl") for record in read_set(faces, name)]
    assert {record.file for record in records} == index.keys()
    for record in records:
        row = index[record.file]
        assert record.prototype == (row["role"] == "prototype")
        assert [record.yaw, record.pitch] == [int(row[key]) if row[key] else None for key in ("yaw", "pitch")]
    assert len({(r.set, r.person, index[r.file]["person"]) for r in records}) == 102 + 15 + 40


@pytest.mark.parametrize(
    ("name", "enrolled", "probes"),
    [
        ("london", 62, 310),
        ("london-turned", 62, 310),
        ("london-strangers", 31, 310),
        ("pointing-grid", 15, 105),
        ("pointing-wide", 15, 245),
        ("pointing-far", 15, 70),
        ("orl", 40, 360),
        ("orl-strangers", 20, 360),
        ("london-profile", 62, 248),
        ("pointing-sitting", 15, 98),
        ("cfp-frontal", 100, 900),
        ("cfp-profile", 100, 400),
        ("cfp-strangers", 50, 900),
    ],
)
def test_protocols_have_their_sizes_and_no_prototype_as_a_probe(faces, name, enrolled, probes):
    protocol = read_protocol(faces, name)
    assert (len(protocol.enrolled), len(protocol.probes)) == (enrolled, probes)
    assert not set(protocol.enrolled) & set(protocol.probes)
    assert not any(record.prototype for record in protocol.probes)


def test_there_are_48_prototypes(faces):
    prototypes = prototypes_among(
        faces, training_records(faces, ["london", "pointing04"]), read_points(faces / "landmarks.npz")
    )
    assert len(prototypes.person.unique()) == 48
    assert all(record.prototype for record in prototypes.records)


def test_a_missing_set_is_named(tmp_path):
    with pytest.raises(DataError, match="orl: no photos"):
        read_protocol(tmp_path, "orl")


@pytest.fixture(scope="module")
def everyday(faces):
    return [record for name in EVERYDAY_SETS for record in read_set(faces, name)]


def test_everyday_readers_agree_with_their_list(faces, everyday):
    with (faces / "everyday.csv").open() as file:
        listed = {(r["set"], r["folder"]): (r["person"], r["role"], int(r["photos"])) for r in csv.DictReader(file)}
    folders = defaultdict(list)
    for record in everyday:
        if record.set != "portraits":
            folders[record.set, record.file.split("/")[1 if record.set == "lfw" else 3]].append(record)
    read = {
        key: (photos[0].person, "train" if photos[0].prototype else "test", len(photos))
        for key, photos in folders.items()
    }
    assert read == listed
    assert sum(record.set == "portraits" for record in everyday) == 2283


def test_no_training_person_is_a_test_person(faces, everyday, monkeypatch):
    """LFW and CFP share people, and name them alike. The studio sets' numbers are each set's own."""

    def who(record):
        return record.person if record.set in EVERYDAY_SETS else (record.set, record.person)

    sets = {name: [record for record in everyday if record.set == name] for name in EVERYDAY_SETS}
    monkeypatch.setattr("vvtorch.data.protocols.read_set", lambda root, name: sets.get(name) or read_set(root, name))
    training = {who(record) for record in training_records(faces)}
    assert len(training) > 5000
    for name in (name for name in PROTOCOLS if not name.startswith("folder")):
        for draw in read_draws(faces, name):
            # Pointing'04's prototypes are enrolled as rivals, and never asked about.
            tested = draw.probes + [record for record in draw.enrolled if record.set != "pointing04"]
            assert not training & {who(record) for record in tested}, name


def test_by_folds_everybody_is_a_probe_and_never_their_own_prototype(faces):
    draws = read_draws(faces, "pointing-sitting", folds=True)
    assert len({probe for draw in draws for probe in draw.probes}) == 420
    for draw in draws:
        assert not {probe.person for probe in draw.probes} & set(draw.prototypes)
        assert len({record.series for record in draw.enrolled + draw.probes}) == 1
