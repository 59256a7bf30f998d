import csv
import io
import os
import shutil
import subprocess
import sys
import unicodedata

import pytest
from PIL import Image

from vvtorch.recognition import SingleRBF

KEYS = {"file", "status", "name", "score", "candidates", "yaw", "pitch", "box"}
KEYS |= {"needed", "face", "page", "weaker", "reason"}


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
    assert (cells["name"], cells["needed"]) == ("(unknown)", "1.50")
    assert float(cells["score"]) == pytest.approx(1, abs=0.02)


def test_a_mistyped_name_gets_a_hint(cli, roster, people):
    cli("enroll", people, roster / "turned" / "p0.png", "--name", "Ada Lovelace")
    assert "did you mean 'Ada Lovelace'?" in cli("remove", people, "ada lovelase").err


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
    assert sorted(path.name for path in (tmp_path / "why").glob("*.png")) == [f"p{i}-1.png" for i in range(6)]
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


def tree(root, roster, *paths):
    """Copies of the first people's photos at those paths."""
    for person, path in enumerate(paths):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(roster / "front" / f"p{person}.png", root / path)


def side_by_side(roster, path, *widths):
    picture = Image.new("RGB", (sum(widths), max(widths)), "grey")
    for person, width in enumerate(widths):
        picture.paste(Image.open(roster / "front" / f"p{person}.png").resize((width, width)), (sum(widths[:person]), 0))
    picture.save(path)
    return path


def test_a_layout_that_would_merge_people_stores_nothing(cli, roster, tmp_path):
    tree(tmp_path, roster, "all/staff/ada/0001.png", "all/staff/bob/0001.png")
    for paths in (sorted((tmp_path / "all" / "staff").iterdir()), [tmp_path / "all"]):
        done = cli("enroll", tmp_path / "people.db", *paths)
        assert done.status == 1 and "would" in done.err
        assert not (tmp_path / "people.db").exists()
    cli("enroll", tmp_path / "people.db", tmp_path / "all" / "staff")
    assert [line["name"] for line in cli("list", tmp_path / "people.db", "--json").lines] == ["ada", "bob"]


def test_a_poster_behind_the_subject_is_not_enrolled_in_their_place(cli, roster, tmp_path):
    people, photo = tmp_path / "people.db", side_by_side(roster, tmp_path / "ada.png", 320, 160)
    done = cli("enroll", people, photo)
    assert done.status == 1 and "--face N: face 1, " in done.err
    assert "took face 2 of 2" in cli("enroll", people, photo, "--face", 2).err
    assert [line["name"] for line in cli("identify", people, photo, "--json").lines] == [None, "ada"]


def test_a_corrected_photo_replaces_the_wrong_one(cli, roster, tmp_path):
    people, photo = tmp_path / "people.db", tmp_path / "ada.png"
    for person in (0, 1):
        shutil.copy(roster / "front" / f"p{person}.png", photo)
        done = cli("enroll", people, photo)
    assert "replaced the earlier photo of ada" in done.err
    lines = cli("identify", people, roster / "front", "--json").lines
    assert [line["name"] for line in lines[:2]] == [None, "ada"]


def test_a_roster_gives_names_files_and_faces(cli, roster, tmp_path):
    side_by_side(roster, tmp_path / "Team.png", 200, 160)
    table = "Our club\r\nFirst name;Last name;Photo;Face\r\nZoë;Roy;team;2,0\r\nAl;Li;Team.png;1\r\nNo;Body;;\r\n"
    (tmp_path / "people.csv").write_text(table, "utf-8-sig")
    done = cli("enroll", tmp_path / "people.db", "--roster", tmp_path / "people.csv")
    assert done.status == 1 and "line 5: it gives no file" in done.err
    lines = cli("identify", tmp_path / "people.db", roster / "front", "--json").lines
    assert [line["name"] for line in lines[:2]] == ["Al Li", "Zoë Roy"]


def test_rename_merges_only_when_asked_and_list_shows_doubles(cli, roster, people, tmp_path):
    cli("enroll", people, roster / "turned" / "p0.png", "--name", "twin")
    photos = cli("list", people, "--photos", "--json", "--crops", tmp_path / "page").lines
    alike = {photo["name"]: photo["resembles"]["name"] for photo in photos if photo["resembles"]}
    assert alike == {"p0": "twin", "twin": "p0"}
    assert (tmp_path / "page" / "index.html").read_text().count("base64,") >= 7
    assert "--merge" in cli("rename", people, "twin", "P0").err
    assert cli("rename", people, "twin", "p0", "--merge").status == 0
    assert cli("list", people, "--json").lines[0] == {"name": "p0", "photos": 2}


def test_compare_needs_no_gallery(cli, roster):
    front = roster / "front" / "p0.png"
    same, other = (cli("compare", front, roster / "turned" / f"p{i}.png", "--json").lines[0] for i in (0, 1))
    assert same.keys() == {"score", "needed", "same"}
    assert (same["same"], other["same"]) == (True, False)
    assert cli("compare", front, front, "--json", "--rate", "0.01%").lines[0]["needed"] > same["needed"]


def test_each_page_has_its_own_lines_and_other_files_are_counted(cli, roster, people, tmp_path):
    (heap := tmp_path / "heap").mkdir()
    first, third = (Image.open(roster / "turned" / f"p{i}.png") for i in (0, 2))
    first.save(heap / "album.tif", save_all=True, append_images=[Image.new("RGB", (99, 99)), third])
    (heap / "film.mp4").write_bytes(b"film")
    done = cli("identify", people, heap, "--json")
    assert [(line["page"], line["name"]) for line in done.lines] == [(1, "p0"), (2, None), (3, "p2")]
    assert "passed over 1 file that held no photo: 1 .mp4" in done.err


def test_the_weaker_of_two_faces_with_one_name_is_marked(cli, roster, people, tmp_path):
    collage = Image.new("RGB", (320, 160))
    for left, folder in ((0, "front"), (160, "turned")):
        collage.paste(Image.open(roster / folder / "p0.png"), (left, 0))
    collage.save(tmp_path / "collage.png")
    lines = sorted(cli("identify", people, tmp_path / "collage.png", "--json").lines, key=lambda line: line["box"])
    assert [(line["name"], line["weaker"]) for line in lines] == [("p0", False), ("p0", True)]


def test_no_picture_of_somebody_elses_is_replaced(cli, roster, people, tmp_path):
    tree(tmp_path, roster, "a.jpg", "b.jpg")
    before = (tmp_path / "a.jpg").read_bytes()
    assert cli("views", "-o", tmp_path / "a.jpg", tmp_path / "b.jpg").status == 2
    assert cli("identify", people, tmp_path / "a.jpg", "--draw", tmp_path).status == 0
    assert (tmp_path / "a.jpg").read_bytes() == before
    assert Image.open(tmp_path / "a (2).jpg").size == (160, 160)


def test_frontalize_and_animate(cli, roster, tmp_path):
    photo = roster / "turned" / "p0.png"
    assert cli("frontalize", photo, "-o", tmp_path / "front.png").status == 0
    assert cli("views", photo, "-o", tmp_path / "turn.gif", "--animate").status == 0
    assert Image.open(tmp_path / "front-filled.png").size == (256, 256)
    assert Image.open(tmp_path / "turn.gif").n_frames == 36


def test_a_console_that_lacks_a_letter_still_lists(cli, roster, people):
    cli("rename", people, "p0", "Łukasz")
    command = [sys.executable, "-m", "vvtorch", "list", people]
    assert b"\\u0141ukasz" in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})


def test_a_gallery_remembers_its_model_and_never_falls_back(cli, model, roster, tmp_path):
    people, file, photo = tmp_path / "people.db", tmp_path / "mine.safetensors", roster / "front" / "p0.png"
    model.using(SingleRBF(), threshold=0.123).save(file)
    cli("enroll", people, photo, "--model", file)
    assert cli("identify", people, photo, "--json").lines[0]["needed"] == 0.123
    model.using(SingleRBF(), threshold=0.5).save(file)
    assert "has changed" in cli("identify", people, photo).err
    file.unlink()
    assert "has moved" in cli("identify", people, photo).err
    assert cli("identify", people, photo, "--model", "default").status == 0
    assert cli("identify", people, photo, "--json").lines[0]["name"] == "p0"
