import csv

import pytest

from vvtorch.data.protocols import read_protocol
from vvtorch.data.prototypes import read_prototypes
from vvtorch.data.sets import read_set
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
    ],
)
def test_protocols_have_their_sizes_and_no_prototype_as_a_probe(faces, name, enrolled, probes):
    protocol = read_protocol(faces, name)
    assert (len(protocol.enrolled), len(protocol.probes)) == (enrolled, probes)
    assert not set(protocol.enrolled) & set(protocol.probes)
    assert not any(record.prototype for record in protocol.probes)


def test_there_are_48_prototypes(faces):
    prototypes = read_prototypes(faces)
    assert len(prototypes.person.unique()) == 48
    assert all(record.prototype for record in prototypes.records)


def test_a_missing_set_is_named(tmp_path):
    with pytest.raises(DataError, match="orl: no photos"):
        read_protocol(tmp_path, "orl")
