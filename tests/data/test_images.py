import io
import struct
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image, ImageSequence, PngImagePlugin

import vvtorch
from vvtorch.data import formats, images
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


def levels(change, **options):
    """Save the grey levels, changed by a function, as a scanner or a scientific camera would."""

    def save(photo, path):
        changed = change(np.asarray(photo.convert("L"), np.float64))
        if path.suffix == ".tif":
            tifffile.imwrite(path, changed, **options)
        else:
            Image.fromarray(changed).save(path)

    return save


def with_first_pixel(value, array):
    array[0, 0] = value
    return array


def mistyped_exif(photo, path):
    """Turned, and with a resolution that is text where a fraction belongs."""
    tags = struct.pack("<HHIHH", 0x0112, 3, 1, 6, 0) + struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    photo.transpose(STORED_AS[6]).save(path, exif=b"Exif\0\0II*\0\x08\0\0\0\x02\0" + tags + bytes(4), quality=92)


def no_end_marker(photo, path):
    photo.save(path, quality=92)
    path.write_bytes(path.read_bytes()[:-2])


def long_xmp(photo, path):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", " " * 2_000_000, zip=True)
    photo.save(path, pnginfo=text, compress_level=1)


def jpeg_xl(photo, path):
    path.write_bytes(imagecodecs.jpegxl_encode(np.asarray(photo), effort=1))


def dng(photo, path):
    """A thumbnail first, and then the sensor's linear levels under a Bayer filter, stored on their side."""
    rgb = np.asarray(photo.transpose(STORED_AS[6])) / 255
    linear = np.where(rgb < 0.081, rgb / 4.5, ((rgb + 0.099) / 1.099) ** (1 / 0.45))
    rows, columns = np.indices(linear.shape[:2])
    mosaic = (linear[rows, columns, rows % 2 + columns % 2] * 65535).astype(np.uint16)
    xyz_to_rgb = [32406, -15372, -4986, -9689, 18758, 415, 557, -2040, 10570]
    about = [(50706, "B", 4, (1, 4, 0, 0)), (274, "H", 1, 6), (50728, "2I", 3, [1] * 6)]
    about += [(50721, "2i", 9, [part for value in xyz_to_rgb for part in (value, 10000)])]
    bayer = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    with tifffile.TiffWriter(path) as file:
        file.write(np.zeros((24, 20, 3), np.uint8), subfiletype=1, subifds=1, extratags=about)
        file.write(mosaic, photometric="cfa", extratags=bayer)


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
    "over-one.tif": levels(lambda grey: np.float32(grey / 250)),
    "nan.tif": levels(lambda grey: with_first_pixel(np.nan, np.float32(grey / 255))),
    "int32.tif": levels(lambda grey: np.int32(grey * 2**23)),
    "hot-pixel.png": levels(lambda grey: with_first_pixel(65535, np.uint16(grey * 4))),
    "white-is-zero.tif": levels(lambda grey: np.uint16(65535 - grey * 257), photometric="miniswhite"),
    "white-is-zero-8.tif": levels(lambda grey: np.uint8(255 - grey), photometric="miniswhite"),
    "lab.tif": lambda photo, path: photo.convert("LAB").save(path),
    "mistyped-exif.jpg": mistyped_exif,
    "garbled-exif.webp": lambda photo, path: photo.save(path, exif=b"not a tiff header"),
    "no-end-marker.jpg": no_end_marker,
    "long-xmp.png": long_xmp,
    "photo.jxl": jpeg_xl,
    "jxl-named.jpg": jpeg_xl,
    "photo.dng": dng,
    "dng-named.tif": dng,
    "jpeg-named.nef": lambda photo, path: photo.save(path, "JPEG"),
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


def test_every_page_is_read_and_thumbnails_are_not(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "album.tif") as file:
        for level, kind in ((10, 0), (99, 1), (20, 2), (30, 0)):
            file.write(np.full((8, 8), level, np.uint8), subfiletype=kind)
    pages = [(page.page, page.pages, page.image.getpixel((0, 0))) for page in images.decode_pages(path)]
    assert pages == [(1, 3, 10), (2, 3, 20), (3, 3, 30)]


def test_a_damaged_page_loses_no_other(tmp_path):
    tifffile.imwrite(path := tmp_path / "album.tif", np.ones((3, 64, 64), np.uint8), photometric=1, compression="zlib")
    with tifffile.TiffFile(path) as file:
        (start,) = file.pages[1].dataoffsets
    data = bytearray(path.read_bytes())
    data[start : start + 8] = b"\xff" * 8
    path.write_bytes(data)
    first, second, third = images.decode_pages(path)
    assert (first.page, second.page, third.page) == (1, 2, 3)
    assert isinstance(second, UnreadableError) and "album.tif, page 2" in str(second)
    assert third.image.getpixel((0, 0)) == 1


@pytest.mark.parametrize(
    ("name", "module", "extra"), [("photo.jxl", "imagecodecs", "jxl"), ("photo.dng", "rawpy", "raw")]
)
def test_a_missing_extra_is_named(tmp_path, hopper, monkeypatch, name, module, extra):
    VARIANTS[name](hopper, tmp_path / name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UnreadableError, match=rf"pip install '\.\[{extra}\]'"):
        images.decode(tmp_path / name)


@pytest.mark.parametrize("name", ["photo.jxl", "photo.dng"])
def test_the_extras_keep_to_the_limit(tmp_path, hopper, monkeypatch, name):
    VARIANTS[name](hopper, tmp_path / name)
    monkeypatch.setattr(formats, "MAX_PIXELS", 1000)
    with pytest.raises(UnreadableError, match="limit of"):
        images.decode(tmp_path / name)


def test_pillows_limits_stay_the_hosts(tmp_path, hopper, monkeypatch):
    assert Image.MAX_IMAGE_PIXELS == 2**30 // 12  # Pillow's default.
    hopper.save(path := tmp_path / "photo.jpg")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    assert images.decode(path).image.size == hopper.size
    assert (Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK) == (1000, 2**20)


def test_a_picture_outlives_the_buffer_that_it_came_from():
    buffer = np.full((8, 8), 7, np.uint8)
    picture = images.decode(buffer)
    buffer[:] = 0
    assert picture.image.getpixel((0, 0)) == 7
    Image.new("L", (8, 8), 1).save(
        file := io.BytesIO(), "TIFF", save_all=True, append_images=[Image.new("L", (8, 8), 2)]
    )
    pictures = [images.decode(frame) for frame in ImageSequence.Iterator(Image.open(file))]
    assert [picture.image.getpixel((0, 0)) for picture in pictures] == [1, 2]
