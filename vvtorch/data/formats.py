"""Reading one page of a picture file, with whichever library knows its format.

Pillow reads most formats. HEIC, JPEG XL and camera RAW each need an extra.
"""

import contextlib
import importlib
import importlib.util
import io
import itertools
import mmap
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin, TiffImagePlugin, UnidentifiedImageError

MAX_PIXELS = 250_000_000
"""Larger files are refused before they are decoded."""

RAW_SUFFIXES = {".arw", ".cr2", ".cr3", ".crw", ".dng", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".srw"}
RAW_SUFFIXES |= {".3fr", ".dcr", ".erf", ".iiq", ".kdc", ".mef", ".mos", ".mrw", ".rwl", ".sr2", ".srf"}
HEIF_SUFFIXES = {".heic", ".heif", ".hif"}
SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".webp", ".bmp", ".gif", ".avif", ".jp2", ".jxl"}
SUFFIXES |= {".pgm", ".ppm", ".pbm", ".pnm", *HEIF_SUFFIXES, *RAW_SUFFIXES}
"""A file that is named so is taken for a photo, and reported if it cannot be read."""

# Named, because some of Pillow's other readers start outside programs.
_PILLOW_FORMATS = ["JPEG", "PNG", "PPM", "TIFF", "WEBP", "BMP", "GIF", "AVIF", "JPEG2000"]
if importlib.util.find_spec("pillow_heif"):
    importlib.import_module("pillow_heif").register_heif_opener()
    _PILLOW_FORMATS.append("HEIF")

_MAX_PNG_TEXT = 64 << 20
"""Editors' histories outgrow Pillow's 1 MB for a chunk of text. This is its limit for all chunks together."""
_JPEG_LOOKAHEAD = bytes(16)
"""libjpeg reads a few bytes past the last block. These finish a file that lacks only its end marker, and no other."""
_THUMBNAIL_OR_MASK = 0b101
"""The bits of TIFF's NewSubfileType that mark an image as no page of its own."""
_LIBRAW_ORIENTATIONS = {0: 1, 1: 2, 2: 4, 3: 3, 4: 5, 5: 8, 6: 6, 7: 7}
"""LibRaw's `flip` as an EXIF orientation."""

_limits_lock = threading.Lock()


@dataclass(frozen=True)
class Page:
    """Pixels as a library decoded them, and what the file says about them."""

    image: Image.Image
    scale: float = 1.0
    """How many of the file's pixels one of `image` covers, each way."""
    pending: int = 1
    """The EXIF orientation that is still to be applied to `image`."""
    orientation: int = 1
    """The file's EXIF orientation. Some decoders apply it themselves."""
    negative: bool = False
    """Whether level 0 is white."""
    software: str = ""
    later: list[int] = field(default_factory=list)
    """The frame numbers of the file's other pages. Only frame 0 lists them."""
    full_size: tuple[int, int] | None = None
    """The width and height that `image` would have, if its decoder reduced it."""


def read_page(path: Path, frame: int, mode: str, most_pixels: int) -> Page:
    """Decode one frame of a file. Damaged data raises whatever its decoder does.

    Args:
        path: The file.
        frame: 0, or one of the first page's `later`.
        mode: "L" or "RGB", as a hint to decoders that can save work by it.
        most_pixels: Past this many, a decoder that can halve the sides for free does so.
    """
    if path.is_file() and path.stat().st_size == 0:
        raise ValueError("the file is empty")
    suffix = path.suffix.lower()
    # Most RAW formats are TIFF files, in which Pillow sees only the thumbnail.
    formats = [name for name in _PILLOW_FORMATS if name != "TIFF" or suffix not in RAW_SUFFIXES]
    try:
        return _read_with_pillow(path, path, formats, frame, mode, most_pixels)
    except UnidentifiedImageError:
        if suffix in RAW_SUFFIXES:
            return _read_raw(path, most_pixels)
        if suffix == ".jxl" or _is_jpeg_xl(path):
            return _read_jpeg_xl(path)
        if suffix in HEIF_SUFFIXES:
            _extra("pillow_heif", "heic", "HEIC")
        raise
    except (OSError, ValueError, Image.DecompressionBombError, Image.DecompressionBombWarning):
        if not path.is_file():
            raise
    # Pillow's defaults refuse some sound photos: very large ones, long metadata, a missing end marker.
    with _our_limits():
        padded = io.BytesIO(path.read_bytes() + _JPEG_LOOKAHEAD)
        return _read_with_pillow(path, padded, formats, frame, mode, most_pixels)


def page_of(image: Image.Image, scale: float = 1.0) -> Page:
    """Load an open image, and note what its metadata says."""
    orientation = image.info.get("original_orientation") or _orientation(image)  # pillow-heif moves it there.
    # Pillow inverts 8-bit levels as it reads them, but not deeper ones.
    negative = (
        isinstance(image, TiffImagePlugin.TiffImageFile)
        and image.tag_v2.get(ExifTags.Base.PhotometricInterpretation) == 0
        and is_deep(image)
    )
    image.load()
    return Page(image, scale, _orientation(image), orientation, negative, software_of(image))


def is_deep(image: Image.Image) -> bool:
    """Whether an image has more than 8 bits a level."""
    return image.mode == "F" or image.mode.startswith("I")


def software_of(image: Image.Image) -> str:
    """The program that an image's EXIF says wrote it."""
    return str(_exif(image, ExifTags.Base.Software) or "")


def reduction(size: tuple[int, int], most_pixels: int) -> int:
    """The power of two to divide the sides by, as those are what a JPEG decoder can do for free."""
    factor = 1
    while size[0] * size[1] > most_pixels * factor**2:
        factor *= 2
    return factor


def looks_like_image(path: str) -> bool:
    """Whether a library takes a file for a picture, whatever it is called. A damaged picture counts."""
    try:
        Image.open(path, formats=_PILLOW_FORMATS).close()
    except UnidentifiedImageError:
        return _is_jpeg_xl(Path(path))
    except (PermissionError, FileNotFoundError):
        return False
    except Exception:  # A decoder claimed the file, and then failed. Reading it will say why.
        return True
    return True


def _read_with_pillow(
    path: Path, source: Path | io.BytesIO, formats: list[str], frame: int, mode: str, most_pixels: int
) -> Page:
    with Image.open(source, formats=formats) as image:
        later: list[int] = []
        if isinstance(image, TiffImagePlugin.TiffImageFile):
            if ExifTags.Base.DNGVersion in image.tag_v2:
                return _read_raw(path, most_pixels)
            if frame == 0:
                frame, *later = _tiff_pages(image)
            image.seek(frame)
        width, height = image.size
        _expect_within_limit(width, height)
        factor = reduction(image.size, most_pixels)
        drafted = image.draft(mode, (max(1, width // factor), max(1, height // factor)))
        page = page_of(image, scale=width / drafted[1][2] if drafted else 1.0)
        return replace(page, later=later, full_size=(width, height) if drafted else None)


def _tiff_pages(image: TiffImagePlugin.TiffImageFile) -> list[int]:
    """The frames that are pages. A damaged one is the last, and fails when it is read."""
    pages = []
    for frame in itertools.count():
        try:
            image.seek(frame)
        except EOFError:
            break
        except Exception:  # Pillow raises all kinds of error on a damaged directory.
            pages.append(frame)
            break
        if not image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & _THUMBNAIL_OR_MASK:
            pages.append(frame)
    return pages or [0]


def _read_raw(path: Path, most_pixels: int) -> Page:
    rawpy = _extra("rawpy", "raw", "camera RAW")
    try:
        with path.open("rb") as file, rawpy.imread(file) as raw:
            sizes = raw.sizes
            _expect_within_limit(sizes.width, sizes.height)
            halved = reduction((sizes.width, sizes.height), most_pixels) > 1
            pixels = raw.postprocess(
                demosaic_algorithm=rawpy.DemosaicAlgorithm.PPG,  # Several times as fast as the default.
                half_size=halved,
                use_camera_wb=True,
                user_flip=0,
            )
    except rawpy.LibRawError:
        raise ValueError("a damaged RAW file, or one from a camera that LibRaw does not know") from None
    orientation = _LIBRAW_ORIENTATIONS.get(sizes.flip, 1)
    scale = round(sizes.width / pixels.shape[1])
    full_size = (sizes.width, sizes.height) if scale > 1 else None
    return Page(Image.fromarray(pixels.squeeze()), max(scale, 1), orientation, orientation, full_size=full_size)


def _read_jpeg_xl(path: Path) -> Page:
    imagecodecs = _extra("imagecodecs", "jxl", "JPEG XL")
    # The decoder refuses, from the header, a picture that this cannot hold. Pages that it does not use cost nothing.
    room = mmap.mmap(-1, 3 * MAX_PIXELS)
    try:
        pixels = imagecodecs.jpegxl_decode(path.read_bytes(), index=0, out=room)
    except ValueError as error:
        raise Image.DecompressionBombError if "buffer" in str(error) else error from None
    _expect_within_limit(*pixels.shape[:2])
    white = 1 if pixels.dtype.kind == "f" else 2 ** max(8, int(pixels.max()).bit_length()) - 1
    if pixels.dtype != np.uint8:
        pixels = (np.nan_to_num(pixels.astype(np.float32)).clip(0, white) * (255 / white)).round()
    return Page(Image.fromarray(pixels.astype(np.uint8)))


def _is_jpeg_xl(path: Path) -> bool:
    if not (path.is_file() and importlib.util.find_spec("imagecodecs")):
        return False
    with path.open("rb") as file:
        return bool(importlib.import_module("imagecodecs").jpegxl_check(file.read(64)))


def _extra(module: str, extra: str, kind: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ValueError(f"reading {kind} needs the extra {extra!r}: pip install '.[{extra}]'") from None


def _expect_within_limit(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError


@contextlib.contextmanager
def _our_limits() -> Iterator[None]:
    """Pillow's limits are globals of the host program, so they are raised only for a file that needs it."""
    with _limits_lock:
        before = Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK
        Image.MAX_IMAGE_PIXELS = MAX_PIXELS
        PngImagePlugin.MAX_TEXT_CHUNK = _MAX_PNG_TEXT
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK = before


def _orientation(image: Image.Image) -> int:
    orientation = _exif(image, ExifTags.Base.Orientation)
    return int(orientation) if isinstance(orientation, int) and 1 <= orientation <= 8 else 1


def _exif(image: Image.Image, tag: int) -> object:
    if image.format == "PNG":
        image.load()  # Its EXIF can follow the pixels, whose errors must not be swallowed below.
    try:
        return image.getexif().get(tag)
    except Exception:  # Garbled metadata is no reason to lose the picture.
        return None
