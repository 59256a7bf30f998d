import csv
import io
import shutil
import subprocess
import sys
import unicodedata

import pytest
from PIL import Image

KEYS = {"file", "status", "name", "score", "candidates", "yaw", "pitch", "box"}


@pytest.fixture
def people(cli, roster, tmp_path):
    assert cli("enroll", tmp_path / "people.db", roster / "front").status == 0
    return tmp_path / "people.db"


def test_enrol_identify_list_remove(cli, roster, people):
    lines = cli("identify", people, roster / "turned", "--json", "--top", 2).lines
    assert [(line["status"], line["name"]) for line in lines] == [("match", f"p{i}") for i in range(6)]
    assert all(line.keys() == KEYS and len(line["candidates"]) == 2 for line in lines)
    assert lines[0]["file"] == str(roster / "turned" / "p0.png")
    assert cli("remove", people, "p0", "nobody", "p1").status == 1
    assert cli("list", people, "--json").lines == [{"name": f"p{i}", "photos": 1} for i in range(2, 6)]
    (line,) = cli("identify", people, roster / "turned" / "p0.png", "--json").lines
    assert (line["status"], line["name"], len(line["candidates"])) == ("unknown", None, 3)


def test_the_table_shows_the_score_that_was_needed(cli, roster, people):
    heading, line = cli("identify", people, roster / "front" / "p0.png", "--threshold", 1.5).out.splitlines()
    cells = dict(zip(heading.split(), line.split(), strict=False))
    assert (cells["name"], cells["score"], cells["needed"]) == ("(unknown)", "1.00", "1.50")


def test_a_mistyped_name_gets_a_hint(cli, roster, people):
    cli("enroll", people, roster / "turned" / "p0.png", "--name", "Ada Lovelace")
    assert "did you mean 'Ada Lovelace'?" in cli("remove", people, "ada lovelace").err


def test_bad_files_get_a_line_each_and_lose_nothing_else(cli, roster, tmp_path):
    folder, people = tmp_path / "in", tmp_path / "people.db"
    folder.mkdir()
    (folder / "a.jpg").write_text("text")
    Image.new("RGB", (200, 200)).save(folder / "b.jpg")
    shutil.copy(roster / "front" / "p0.png", folder / "c.png")
    done = cli("enroll", people, folder, tmp_path / "gone.jpg")
    causes = ["a.jpg: not an image", "b.jpg: no face found", "c.png: enrolled c", "gone.jpg: No such file", "4 photos"]
    assert done.status == 1
    assert all(cause in line for cause, line in zip(causes, done.err.splitlines(), strict=True))
    done = cli("identify", people, folder, "--json")
    assert (done.status, [line["status"] for line in done.lines]) == (1, ["unreadable", "no_face", "match"])
    assert all(line.keys() == KEYS for line in done.lines)
    assert cli("identify", people, folder / "b.jpg").status == 0


@pytest.mark.parametrize("command", [["identify", "photo.jpg"], ["list"], ["remove", "ada"]])
def test_a_missing_gallery_is_named_and_not_created(cli, tmp_path, command):
    done = cli(command[0], tmp_path / "none.db", *command[1:])
    assert (done.status, done.out, done.err) == (1, "", f"vvtorch: {tmp_path / 'none.db'}: no such gallery\n")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("wrong", [["--top", "0"], ["--threshold", "nan"], ["--device", "tpu"], ["--json", "--csv"]])
def test_wrong_usage_exits_with_2(cli, wrong):
    assert cli("identify", "people.db", "photo.jpg", *wrong).status == 2


def test_enrolling_again_says_what_happened(cli, roster, people):
    front, turned = roster / "front" / "p0.png", roster / "turned" / "p0.png"
    before = people.read_bytes()
    assert "already enrolled as p0" in cli("enroll", people, front).err
    assert people.read_bytes() == before
    assert "added another photo of p0" in cli("enroll", people, turned).err
    assert "strongly matches p0" in cli("enroll", people, turned, "--name", "p1").err
    assert cli("remove", people, "p1", "--photo", turned).status == 0
    assert [line["photos"] for line in cli("list", people, "--json").lines] == [2, 1, 1, 1, 1, 1]


def test_names_stay_text(cli, roster, tmp_path):
    people, names = tmp_path / "a?b#%20.db", ["=1+1", 'O\'Neil, "Zoë"; DROP TABLE photos', "李 [1]", "../up"]
    for index, name in enumerate(names):
        cli("enroll", people, roster / "front" / f"p{index}.png", "--name", unicodedata.normalize("NFD", name))
    assert {line["name"] for line in cli("list", people, "--json").lines} == set(names)
    table = cli("identify", people, roster / "turned", "--csv", "--explain", tmp_path / "why").out
    assert [row["name"] for row in csv.DictReader(io.StringIO(table))] == ["'=1+1", *names[1:], "", ""]
    assert sorted(path.name for path in (tmp_path / "why").iterdir()) == [f"p{i}-1.png" for i in range(6)]
    assert cli("remove", people, names[1]).status == 0


def test_views_writes_a_sheet_and_never_over_its_photo(cli, roster, tmp_path):
    photo = shutil.copy(roster / "front" / "p0.png", tmp_path)
    assert cli("views", photo, "-o", tmp_path / "sheet.png").status == 0
    width, height = Image.open(tmp_path / "sheet.png").size
    assert (width // 256, height // 256) == (5, 3)
    assert cli("views", photo, "-o", photo).status == 2


def test_the_demo_gets_everybody_right(cli, tmp_path):
    assert "8 of 8 right" in cli("demo", "-o", tmp_path / "demo.png").out
    assert Image.open(tmp_path / "demo.png").width > 1000


def test_a_closed_pipe_is_quiet(people):
    command = [sys.executable, "-m", "vvtorch", "list", people]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
