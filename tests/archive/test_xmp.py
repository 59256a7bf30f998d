import json
import shutil
import subprocess

import pytest
from PIL import Image

from vvtorch import Gallery, archive
from vvtorch.errors import OutputError

NAME = 'Zoë <b> & "李"'
# What turns an upright picture into the pixels that are stored under each EXIF orientation.
STORED = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_90",
    7: "TRANSVERSE",
    8: "ROTATE_270",
}


def exiftool(*arguments):
    if not shutil.which("exiftool"):
        pytest.skip("exiftool is not installed")
    return subprocess.check_output(["exiftool", *map(str, arguments)])


def read_back(*sidecars):
    return json.loads(exiftool("-json", "-struct", *sidecars))


@pytest.fixture
def gallery(model, roster, tmp_path):
    with Gallery(tmp_path / "people.db", model) as gallery:
        gallery.enroll(NAME, roster / "front" / "p0.png")
        yield gallery


@pytest.fixture
def upright(roster):
    """A face near the top left corner of a black picture."""
    picture = Image.new("RGB", (480, 320))
    picture.paste(Image.open(roster / "turned" / "p0.png"))
    return picture


def test_a_region_lies_on_the_face_in_the_stored_pixels_at_every_orientation(cli, gallery, upright, tmp_path):
    photos = [tmp_path / f"{orientation}.jpg" for orientation in range(1, 9)]
    for orientation, photo in enumerate(photos, 1):
        exif = Image.Exif()
        exif[0x0112] = orientation
        stored = upright.transpose(Image.Transpose[STORED[orientation]]) if orientation > 1 else upright
        stored.save(photo, exif=exif)
    assert cli("identify", gallery.store.path, *photos, "--xmp").status == 0
    for photo, tags in zip(photos, read_back(*(f"{photo}.xmp" for photo in photos)), strict=True):
        stored, size = Image.open(photo), tags["RegionInfo"]["AppliedToDimensions"]
        (region,) = tags["RegionInfo"]["RegionList"]
        assert (region["Name"], region["Type"], (size["W"], size["H"])) == (NAME, "Face", stored.size)
        left, top, right, bottom = stored.convert("L").point(lambda level: level > 40).getbbox()
        centre = region["Area"]["X"] * stored.width, region["Area"]["Y"] * stored.height
        assert centre == pytest.approx(((left + right) / 2, (top + bottom) / 2), abs=20)


def test_what_a_sidecar_holds_is_kept(gallery, upright, tmp_path):
    upright.save(photo := tmp_path / "a.jpg")
    sidecar, pet = tmp_path / "a.jpg.xmp", "{Name=Rex,Type=Pet,Area={X=0.8,Y=0.8,W=0.1,H=0.1,Unit=normalized}}"
    exiftool("-o", sidecar, "-XMP:Rating=4", f"-XMP-mwg-rs:RegionInfo={{RegionList=[{pet}]}}")
    assert archive.write_xmp(photo, gallery.identify(photo)) == [sidecar]
    assert archive.write_xmp(photo, gallery.identify(photo)) == []
    gallery.rename(NAME, "Ada")
    archive.write_xmp(photo, gallery.identify(photo))
    (tags,) = read_back(sidecar)
    assert (tags["Rating"], [region["Name"] for region in tags["RegionInfo"]["RegionList"]]) == (4, ["Rex", "Ada"])


def test_a_sidecar_that_cannot_be_understood_is_left_as_it_is(gallery, upright, tmp_path):
    upright.save(photo := tmp_path / "a.jpg")
    (sidecar := tmp_path / "a.xmp").write_text("<x:xmpmeta")
    with pytest.raises(OutputError, match="not well-formed"):
        archive.write_xmp(photo, gallery.identify(photo))
    assert sidecar.read_text() == "<x:xmpmeta"
