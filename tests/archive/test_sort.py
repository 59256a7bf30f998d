import shutil
from html.parser import HTMLParser
from urllib.parse import unquote

import pytest
import torch
import torch.nn.functional as F
from torchvision.transforms.v2.functional import to_pil_image

from vvtorch import Gallery, archive
from vvtorch.archive import grouping
from vvtorch.archive.ledger import Ledger
from vvtorch.faces import Embeddings


@pytest.fixture
def heap(draw, tmp_path):
    """Three photos each of people 0 and 1, two of 2, and one of 3."""
    (folder := tmp_path / "heap").mkdir()
    for yaw, people in ((-12, 2), (12, 3), (4, 4)):
        for person, image in enumerate(draw(range(people), yaw)):
            to_pil_image(image).save(folder / f"p{person}_{yaw}.png")
    return folder


@pytest.fixture
def gallery(model, draw, tmp_path):
    with Gallery(tmp_path / "people.db", model) as gallery:
        gallery.enroll("ada", draw([0])[0])
        yield gallery


def contents(folder):
    """Each folder's crops, by the person in their photo's name."""
    return {own.name: sorted(crop.name[:2] for crop in own.iterdir()) for own in folder.iterdir() if own.is_dir()}


SORTED = {"ada": ["p0"] * 3, "unknown-001": ["p1"] * 3, "unknown-002": ["p2"] * 2, "unknown-003": ["p3"]}


def test_a_heap_is_sorted_and_a_group_is_named_by_one_enrolment(cli, gallery, heap, tmp_path):
    out, before = tmp_path / "sorted", {photo: photo.read_bytes() for photo in heap.iterdir()}
    assert cli("sort", gallery.store.path, heap, "-o", out).status == 0
    assert contents(out) == SORTED
    assert cli("enroll", gallery.store.path, out / "unknown-001", "--name", "bob").status == 0
    assert "9 photos, 0 of them read now" in cli("sort", gallery.store.path, heap, "-o", out).err
    assert contents(out) == {"ada": ["p0"] * 3, "bob": ["p1"] * 3, "unknown-001": ["p2"] * 2, "unknown-002": ["p3"]}
    assert {photo: photo.read_bytes() for photo in heap.iterdir()} == before


def test_a_second_run_follows_the_photos_and_leaves_other_files_alone(gallery, heap, tmp_path):
    out = tmp_path / "sorted"
    archive.sort(gallery, [heap], out)
    (out / "unknown-003" / "my notes").write_text("mine")
    (heap / "p3_4.png").unlink()
    shutil.copy(heap / "p0_4.png", heap / "p2_4.png")
    done = archive.sort(gallery, [heap], out)
    assert (done.photos, done.read) == (8, 1)
    assert contents(out) == SORTED | {"ada": ["p0"] * 3 + ["p2"], "unknown-002": ["p2"], "unknown-003": ["my"]}


def test_a_killed_run_goes_on(gallery, heap, tmp_path, monkeypatch):
    def add_two(self, photos, add=Ledger.add):
        add(self, photos[:2])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Ledger, "add", add_two)
        archive.sort(gallery, [heap], tmp_path / "sorted")
    assert archive.sort(gallery, [heap], tmp_path / "sorted").read == 7
    assert contents(tmp_path / "sorted") == SORTED


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.targets = set(), []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.targets += [unquote(value) for key, value in attributes if key in ("src", "href") and value[0] != "#"]


def test_names_stay_text_and_inside_the_folder(gallery, draw, heap, tmp_path):
    gallery.rename("ada", "../x")
    gallery.enroll_many(zip(["CON", "<script>", "unknown-001"], draw([1, 2, 3]), strict=True))
    (heap / "p1_4.png").rename(heap / "p1 <script> #?%20&.png")
    out = tmp_path / "deep" / "sorted"
    done = archive.sort(gallery, [heap], out)
    assert {name: len(crops) for name, crops in done.people.items()} == {
        "../x": 3,
        "CON": 3,
        "<script>": 2,
        "unknown-001": 1,
    }
    assert list(out.parent.iterdir()) == [out]
    assert not {"CON", "unknown-001"} & set(contents(out))
    page = Page(done.page)
    assert "script" not in page.tags
    assert len(page.targets) >= 18 and all((out / target).exists() for target in page.targets)


def test_the_photos_own_folder_is_refused(cli, gallery, heap):
    before = sorted(heap.iterdir())
    assert cli("sort", gallery.store.path, heap, "-o", heap).status == 1
    assert sorted(heap.iterdir()) == before


def test_groups_are_the_same_in_blocks_and_never_share_a_picture(model, monkeypatch):
    person = torch.arange(120) % 30
    vectors = F.normalize(torch.randn(30, 64)[person] + 0.4 * torch.randn(120, 64), dim=1)
    faces = Embeddings(vectors, vectors[:, :0], vectors[:, :0], torch.zeros(120, 2))
    expected = [list(range(start, 120, 30)) for start in range(30)]
    assert list(map(sorted, archive.group(model, faces, threshold=0.6))) == expected
    assert archive.group(model, faces[[0, 30]], [7, 7], threshold=0.6) == [[0], [1]]
    monkeypatch.setattr(grouping, "_BLOCK", 40)
    monkeypatch.setattr(grouping, "_NEIGHBOURS", 3)
    assert list(map(sorted, archive.group(model, faces, threshold=0.6))) == expected


def test_a_strangers_explanation_does_not_look_like_a_match(gallery, draw):
    def blueness(photo):
        (picture,) = archive.explain(gallery, photo, gallery.identify(photo))
        red, _, blue = picture.crop((600, 120, 700, 220)).resize((1, 1)).getpixel((0, 0))
        return blue - red

    own, stranger = map(blueness, draw([0, 1], 5))
    assert own > 0 and stranger < -40
