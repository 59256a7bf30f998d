import os

import pytest
from PIL import Image

from vvtorch.data.folders import OUTPUT_MARK, find_photos, list_photos
from vvtorch.errors import DataError


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4)).save(root / name, "JPEG")


def test_photos_are_named_by_stem_or_subfolder(tmp_path):
    make(tmp_path, "ada.JPG", "J. R. Smith", "bob/1.jpg", "bob/2019/2.jpg", "cy.v2.png")
    names = [name for name, _ in find_photos([str(tmp_path)])]
    assert names == ["J. R. Smith", "ada", "bob", "bob", "cy.v2"]


def test_what_is_no_photo_is_passed_over_but_a_broken_photo_is_not(tmp_path):
    make(tmp_path, "ada.jpg", "._ada.jpg", "__MACOSX/ada.jpg")
    for name in (".DS_Store", "Thumbs.db", "notes.txt", "README", "broken.jpg"):
        (tmp_path / name).write_text("text")
    (tmp_path / "loop").symlink_to(tmp_path)
    assert [name for name, _ in find_photos([str(tmp_path)])] == ["ada", "broken"]


def test_paths_are_kept_as_given(tmp_path, monkeypatch):
    make(tmp_path, "in/ada.jpg")
    monkeypatch.chdir(tmp_path)
    assert [path for _, path in find_photos(["./in", "missing.jpg"])] == ["./in/ada.jpg", "missing.jpg"]


@pytest.mark.parametrize(
    ("files", "given", "cause"),
    [
        (["ada/0001.jpg", "bob/0001.jpg"], ["ada", "bob"], "would both be enrolled as '0001'"),
        (["ada/Front.jpg", "bob/front.png"], ["ada/Front.jpg", "bob/front.png"], "would both be enrolled as 'front'"),
        (["ada/IMG_0012.jpg", "bob/IMG_0013.jpg"], ["ada", "bob"], "'IMG_0012', which is no name"),
        (["Ada/Ada_0001.jpg", "Bob/Bob_0001.jpg"], ["Ada", "Bob"], "'Ada_0001', which is no name"),
        (["staff/ada/1.jpg", "staff/bob/1.jpg"], ["."], "would be enrolled as 'staff'"),
        (["staff/001/1.jpg", "staff/002/1.jpg", "staff/all.jpg"], ["."], "would be enrolled as 'staff'"),
        (["staff/ada/1.jpg", "guests/bob/1.jpg"], ["."], "would be enrolled as 'guests'"),
    ],
)
def test_a_layout_that_could_merge_people_is_refused(tmp_path, files, given, cause):
    make(tmp_path, *files)
    with pytest.raises(DataError, match=cause):
        find_photos([tmp_path / path for path in given])


@pytest.mark.parametrize(
    ("files", "given", "names"),
    [
        (["a/ada.jpg", "b/bob.jpg"], ["a", "b"], ["ada", "bob"]),
        (["a/1042.jpg", "a/1043.jpg"], ["a", "a/1042.jpg"], ["1042", "1043", "1042"]),
        (["a/ada/1.jpg", "b/ada/1.jpg"], ["a", "b"], ["ada", "ada"]),
        (["ada/2019/1.jpg", "ada/2020-05-01/1.jpg"], ["."], ["ada", "ada"]),
        (["ada.jpg.JPG"], ["."], ["ada"]),
    ],
)
def test_a_clear_layout_is_named(tmp_path, files, given, names):
    make(tmp_path, *files)
    assert [name for name, _ in find_photos([tmp_path / path for path in given])] == names


def test_odd_entries_do_not_end_a_search_and_are_counted(tmp_path):
    make(tmp_path, "z.jpg", "sorted/crop.jpg")
    Image.new("RGB", (64, 64)).save(tmp_path / "damaged", "AVIF")
    data = bytearray((tmp_path / "damaged").read_bytes())
    data[81] ^= 0xFF
    (tmp_path / "damaged").write_bytes(data)
    for name in ("self", "self.jpg"):
        (tmp_path / name).symlink_to(name)
    os.mkfifo(tmp_path / "pipe.jpg")
    for name in ("a.mp4", "b.MP4", "c.pdf", "d.cr3", "z.jpg.xmp", f"sorted/{OUTPUT_MARK}"):
        (tmp_path / name).write_text("text")
    listing = list_photos([tmp_path])
    assert listing.paths == [str(tmp_path / name) for name in ("d.cr3", "damaged", "self.jpg", "z.jpg")]
    assert listing.passed_over == {".mp4": 2, ".pdf": 1, ".jpg": 1, "": 1}
