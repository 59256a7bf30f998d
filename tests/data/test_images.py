import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import Image

import vvtorch
from vvtorch.data import images
from vvtorch.errors import UnreadableError

T = Image.Transpose
STORED_AS = {2: T.FLIP_LEFT_RIGHT, 3: T.ROTATE_180, 4: T.FLIP_TOP_BOTTOM, 5: T.TRANSPOSE}
STORED_AS |= {6: T.ROTATE_90, 7: T.TRANSVERSE, 8: T.ROTATE_270}


def oriented(tag):
    def save(photo, path):
        exif = Image.Exif()
        exif[0x0112] = tag
        (photo.transpose(STORED_AS[tag]) if tag > 1 else photo).save(path, exif=exif.tobytes(), quality=92)

    return save


def deep(photo, path):
    Image.fromarray(np.asarray(photo.convert("L")).astype(np.uint16) * 257).save(path)


def cut_out(photo, path):
    photo = photo.convert("RGBA")
    photo.paste((9, 200, 9, 0), (0, 0, 12, 12))
    photo.save(path)


VARIANTS = {
    **{f"exif{tag}.jpg": oriented(tag) for tag in range(1, 9)},
    **{f"exif6.{suffix}": oriented(6) for suffix in ("png", "webp", "tif", "heic")},
    "alpha.png": cut_out,
    "palette.png": lambda photo, path: photo.quantize().save(path),
    "deep.png": deep,
    "deep.tif": deep,
    "deep.pgm": deep,
    "cmyk.jpg": lambda photo, path: photo.convert("CMYK").save(path, quality=92),
    "progressive.jpg": lambda photo, path: photo.save(path, progressive=True, quality=92),
    "grey.pgm": lambda photo, path: photo.convert("L").save(path),
    **{f"plain.{suffix}": lambda photo, path: photo.save(path) for suffix in ("webp", "bmp", "gif", "heic", "JPG")},
    "wrong.jpg": lambda photo, path: photo.save(path, "PNG"),
    "bare": lambda photo, path: photo.save(path, "JPEG"),
    'O\'Neil, "Zoë" [李] (1).jpg': lambda photo, path: photo.save(path),
}


@pytest.fixture(scope="module")
def gallery(tmp_path_factory, model, hopper, draw):
    gallery = vvtorch.Gallery(tmp_path_factory.mktemp("images") / "people.db", model)
    gallery.enroll_many([("grace", hopper.rotate(8)), *zip("abc", draw(range(3)), strict=True)])
    return gallery


@pytest.mark.parametrize("name", VARIANTS)
def test_every_way_of_saving_gives_the_same_answer(name, tmp_path, hopper, gallery):
    VARIANTS[name](hopper, tmp_path / name)
    assert (images.read_grey(tmp_path / name).float() - images.read_grey(hopper)).abs().mean() < 5
    (face,), (clean,) = gallery.identify(tmp_path / name), gallery.identify(hopper)
    assert face.name == clean.name == "grace"
    assert face.box == pytest.approx(clean.box, abs=4)


def test_every_way_of_passing_gives_the_same_answer(tmp_path, hopper, gallery):
    hopper.save(path := tmp_path / "photo.png")
    array = np.array(hopper)
    tensor = torch.from_numpy(array).permute(2, 0, 1)
    ways = [path, str(path), hopper, Image.open(path), array, array / 255, tensor, tensor / 255, tensor.double() / 255]
    assert len({gallery.identify(photo)[0].score for photo in ways}) == 1


def test_floats_up_to_255_are_refused_with_the_range(hopper):
    with pytest.raises(UnreadableError, match=r"from 0 to 255; expected the range \[0, 1\]"):
        images.decode(np.asarray(hopper, np.float32))


@pytest.mark.parametrize(("keep", "cause"), [(0, "empty"), (5, "header is damaged"), (9000, "truncated")])
def test_a_cut_file_is_unreadable_with_the_cause(tmp_path, hopper, keep, cause):
    hopper.save(path := tmp_path / "cut.jpg")
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(UnreadableError, match=f"cut.jpg: .*{cause}"):
        images.decode(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [16_000, 60_000])
def test_a_huge_picture_is_refused_from_its_header(tmp_path, side):
    Image.new("L", (8, 8)).save(path := tmp_path / "huge.png")
    data = bytearray(path.read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    with pytest.raises(UnreadableError, match="limit of 250 megapixels"):
        images.decode(path)


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_a_reduced_photo_is_reported_in_its_own_pixels(tmp_path, hopper, gallery, monkeypatch, suffix):
    hopper.save(path := tmp_path / f"photo.{suffix}")
    (whole,) = gallery.identify(path)
    monkeypatch.setattr(images, "WORKING_PIXELS", 100_000)
    assert images.decode(path).scale == 2
    assert gallery.identify(path)[0].box == pytest.approx(whole.box, abs=5)
