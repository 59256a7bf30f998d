import copy
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

from vvtorch import Gallery
from vvtorch.errors import FaceError, GalleryError
from vvtorch.gallery import index


@pytest.fixture
def gallery(tmp_path, model, draw):
    with Gallery(tmp_path / "people.db", model) as gallery:
        gallery.enroll_many(zip("abcd", draw(range(4)), strict=True))
        yield gallery


def names(gallery, photos):
    return [faces[0].name for faces in gallery.identify_many(photos)]


def execute(path, *statement):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(*statement).fetchall()


def test_the_gallery_scores_as_the_module_does(gallery, model, draw):
    probes = draw(range(4), 20)
    found = [{c.name: c.score for c in faces[0].candidates} for faces in gallery.identify_many(probes, top=9)]
    scores = torch.tensor([[row[name] for name in "abcd"] for row in found])
    torch.testing.assert_close(scores, model(probes, draw(range(4))), atol=0.02, rtol=0)
    assert gallery.store.path.stat().st_mode & 0o777 == 0o600


def test_a_photo_gets_the_same_answer_in_any_company(gallery, draw, hopper):
    photo = draw([1], 20)[0]
    (alone,), (among,) = gallery.identify(photo), list(gallery.identify_many([hopper, "missing", photo, photo * 0]))[2]
    assert (among.score, among.threshold) == pytest.approx((alone.score, alone.threshold), abs=1e-3)


def test_a_lone_person_is_not_everybodys_match(tmp_path, model, draw):
    gallery = Gallery(tmp_path / "one.db", model)
    gallery.enroll("a", draw([0])[0])
    assert names(gallery, draw(range(12), 15)) == ["a"] + [None] * 11


def test_another_photo_never_lowers_a_score(gallery, draw):
    probe = draw([0], 30)[0]
    (before,) = gallery.identify(probe)
    assert gallery.enroll("a", draw([0], -30, 15)[0]).status == "added"
    (after,) = gallery.identify(probe)
    assert after.score >= before.score - 1e-4
    assert after.name == before.name == "a"


def test_of_several_faces_that_could_be_meant_one_must_be_picked(gallery, draw):
    one, other = draw([7, 8])
    large = F.interpolate(one[None], scale_factor=2, mode="bilinear")[0]
    both = torch.cat([F.pad(other, (0, 0, 0, 160)), large], 2)
    with pytest.raises(FaceError, match="2 faces"):
        gallery.enroll("either", both)
    gallery.enroll("small", both, face=2)
    assert names(gallery, [one, other]) == [None, "small"]


def test_a_face_too_small_is_never_named(gallery, draw):
    tiny = F.interpolate(draw([0]), scale_factor=0.5, mode="area")[0]
    (face,) = gallery.identify(tiny, threshold=-100)
    assert (face.status, face.candidates[0].name) == ("unknown", "a")
    with pytest.raises(FaceError, match="too small"):
        gallery.enroll("tiny", tiny)


def test_an_open_gallery_follows_changes_made_elsewhere(gallery, model, draw):
    probes, elsewhere = draw([0, 5], 15), Gallery(gallery.store.path, model)
    assert names(gallery, probes) == ["a", None]
    elsewhere.remove("a")
    elsewhere.enroll("f", draw([5])[0])
    assert names(gallery, probes) == [None, "f"]


def test_threads_share_a_gallery(gallery, draw):
    def work(person):
        gallery.enroll(f"t{person}", draw([person])[0])
        return gallery.identify(draw([person], 10)[0])[0].name

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(10, 22))) == [f"t{person}" for person in range(10, 22)]
    assert len(gallery.people()) == 16


def test_the_shortlist_agrees_with_the_full_search(gallery, draw, monkeypatch):
    gallery.enroll_many(zip(map(str, range(10, 70)), draw(range(10, 70)), strict=True))
    for name, value in (("_EXHAUSTIVE", 8), ("_SHORTLIST", 8), ("COHORT", 16)):
        monkeypatch.setattr(index, name, value)
    probes = draw(range(10, 40), 25)
    quick, full = ([f[0] for f in gallery.identify_many(probes, top=1, exhaustive=flag)] for flag in (False, True))
    assert [face.candidates[0].name for face in quick] == [face.candidates[0].name for face in full]
    assert [face.threshold for face in quick] == pytest.approx([face.threshold for face in full], abs=1e-3)


def test_another_model_rebuilds_from_the_crops(gallery, model, draw):
    other = copy.deepcopy(model)
    other.recognizer.gabor.weight.data.neg_()  # The old rows would match nothing.
    assert names(Gallery(gallery.store.path, other), draw(range(4), 15)) == list("abcd")
    assert execute(gallery.store.path, "SELECT DISTINCT model FROM features") == [(other.fingerprint(),)]


def test_damaged_features_are_rebuilt_and_damaged_crops_left_out(gallery, model, draw):
    execute(gallery.store.path, "UPDATE features SET vector = randomblob(length(vector)) WHERE photo <= 2")
    execute(gallery.store.path, "UPDATE photos SET crop = randomblob(length(crop)) WHERE name = 'b'")
    reopened = Gallery(gallery.store.path, model)
    assert names(reopened, draw(range(3), 15)) == ["a", None, "c"]
    assert reopened.damaged() == ["b"]


def test_a_damaged_name_is_never_given(gallery, model, draw):
    execute(gallery.store.path, "UPDATE photos SET name = 'b' WHERE name = 'a'")
    assert names(Gallery(gallery.store.path, model), draw([0], 15)) == [None]


def test_a_cut_gallery_is_reported(gallery, model, draw):
    path = gallery.store.path
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(GalleryError, match="damaged"):
        Gallery(path, model).identify(draw([0])[0])


@pytest.mark.parametrize("kind", ["photo", "byte", "database", "newer"])
def test_a_foreign_file_is_refused_untouched(cli, gallery, roster, tmp_path, kind):
    path, photo = tmp_path / "other" / "file", roster / "front" / "p0.png"
    path.parent.mkdir()
    path.write_bytes(
        {"photo": photo.read_bytes(), "byte": b"\n", "newer": gallery.store.path.read_bytes()}.get(kind, b"")
    )
    if kind in ("database", "newer"):
        execute(path, "CREATE TABLE photos (name)" if kind == "database" else "PRAGMA user_version = 99")
    before = path.read_bytes()
    for command in (["enroll", photo], ["identify", photo], ["list"], ["remove", "a"]):
        done = cli(command[0], path, *command[1:])
        assert done.status == 1
        assert ("upgrade vvtorch" if kind == "newer" else "not a vvtorch gallery") in done.err
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


@pytest.mark.parametrize("version", [1, 2])
def test_every_released_format_opens(tmp_path, model, version):
    folder = Path(__file__).parent / "formats"
    gallery = Gallery(shutil.copy(folder / f"{version}.db", tmp_path), model)
    assert gallery.people() == {"Ada": 2, "Zoë 李": 1}
    assert [face.name for face in gallery.identify(folder / "pair.jpg")] == ["Ada", "Zoë 李"]
