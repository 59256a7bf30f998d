import unicodedata

import pytest

from vvtorch.data.own import read_records
from vvtorch.errors import DataError

PLAIN = "file,person,yaw,pitch\nzoë/a.jpg,Zoë M,0,0\nzoë/b.jpg,Zoë M,-30,15\n"


@pytest.mark.parametrize(
    "data",
    [
        PLAIN.encode(),
        PLAIN.replace(",", "\t").encode("utf-16"),
        PLAIN.replace("\n", "\r").encode(),
        ("sep=;\r\nOur sitters\r\n\r\n" + PLAIN.replace(",", ";").replace("15", "15,0") + ";;;").encode("utf-8-sig"),
        PLAIN.replace("file,person", " File, PERSON ").replace("-30", "−30°").encode(),
        PLAIN.replace("zoë/", "ZOË\\").replace("b.jpg,Zoë M", "B.JPG,zoë\xa0m").encode(),
        unicodedata.normalize("NFD", PLAIN).replace(unicodedata.normalize("NFD", "Zoë M,0"), "Zoë M,0").encode(),
    ],
)
def test_a_table_reads_alike_however_it_was_saved(tmp_path, data):
    (tmp_path / "zoë").mkdir()
    for name in ("a.jpg", "b.jpg"):
        (tmp_path / "zoë" / name).touch()
    (tmp_path / "table.csv").write_bytes(data)
    records = [(r.file, r.person, r.yaw, r.pitch) for r in read_records(tmp_path / "table.csv")]
    assert records == [("zoë/a.jpg", "Zoë M", 0, 0), ("zoë/b.jpg", "Zoë M", -30, 15)]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (PLAIN.encode("cp1252"), "save it from the spreadsheet as 'CSV UTF-8'"),
        (PLAIN.replace("Zoë M,-", "M, Zoë,-").encode(), "line 3: it has more cells"),
        (PLAIN.replace("pitch", "pitch,Yaw").encode(), "two columns are called 'yaw'"),
        (PLAIN.replace("-30", "330").encode(), "line 3: yaw is '330'"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(tmp_path, data, cause):
    (tmp_path / "table.csv").write_bytes(data)
    with pytest.raises(DataError, match=cause):
        read_records(tmp_path / "table.csv")
