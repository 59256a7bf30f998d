from PIL import Image

from vvtorch.data.folders import find_photos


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
