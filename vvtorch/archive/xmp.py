"""Named faces as regions in XMP sidecars, after the Metadata Working Group's guidelines 2.0 (§5.9).

A region is a centre, a width and a height, as shares of the image as it is *stored*, before EXIF orientation.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from lxml import etree

from vvtorch.data.formats import RAW_SUFFIXES, SUFFIXES
from vvtorch.data.images import SIDEWAYS
from vvtorch.errors import OutputError
from vvtorch.files import replacing
from vvtorch.gallery.results import Identification

Element: TypeAlias = etree._Element

_NAMESPACES = {
    "x": "adobe:ns:meta/",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "mwg-rs": "http://www.metadataworkinggroup.com/schemas/regions/",
    "stDim": "http://ns.adobe.com/xap/1.0/sType/Dimensions#",
    "stArea": "http://ns.adobe.com/xmp/sType/Area#",
}
_VIDEO_SUFFIXES = {".mov", ".mp4", ".m4v", ".avi"}
_LARGEST = 64 << 20
"""A sidecar of more bytes than this is left alone."""


class Area(NamedTuple):
    """A region's centre and sides."""

    x: float
    y: float
    w: float
    h: float

    def shares_a_face_with(self, other: "Area") -> bool:
        """Whether each holds the other's centre. Programs draw boxes of different sizes around one face."""
        return abs(self.x - other.x) < min(self.w, other.w) / 2 and abs(self.y - other.y) < min(self.h, other.h) / 2


def write_xmp(photo: str | os.PathLike[str], faces: Sequence[Identification], source: str = "a gallery") -> list[Path]:
    """Write a photo's named faces to its sidecar. The photo is not touched, and all else in the sidecar is kept.

    A face that a person or another program has named there keeps that name.

    Args:
        photo: The photo's file.
        faces: What `Gallery.identify` gave for it. XMP has no place for faces beyond the first page.
        source: What named them, such as the gallery's file name. Its earlier regions are replaced.

    Returns:
        The sidecars that were made or changed.

    Raises:
        OutputError: A sidecar is there and cannot be understood, or cannot be written.
    """
    first_page = [face for face in faces if face.page == 1]
    if any(face.error for face in first_page):
        return []
    named = [face for face in first_page if face.name]
    try:
        return [sidecar for sidecar in sidecars_of(Path(photo)) if _update(sidecar, named, source)]
    except OSError as error:
        raise OutputError(f"{error.filename}: {error.strerror}") from None


def sidecars_of(photo: Path) -> list[Path]:
    """The sidecars that a photo has, or else the one that it should get.

    digiKam and Immich read `a.jpg.xmp`. Lightroom reads `a.xmp`, and only for a RAW file, which owns it in a pair.
    """
    long = photo.with_name(f"{photo.name}.xmp")
    short = photo.with_suffix(".xmp")
    is_raw = photo.suffix.lower() in RAW_SUFFIXES
    existing = _spelt_either_way(long)
    if (is_raw or _spelt_either_way(short)) and _owns_its_stem(photo):
        return list(dict.fromkeys(existing + (_spelt_either_way(short) or [short])))
    return existing or [long]


def stored_area(face: Identification) -> Area:
    """A face's box, taken back through its photo's EXIF orientation."""
    assert face.box and face.size
    left, top, right, bottom = face.box
    width, height = face.size
    x, y = (left + right) / 2 / width, (top + bottom) / 2 / height
    w, h = (right - left) / width, (bottom - top) / height
    centres = [(x, y), (1 - x, y), (1 - x, 1 - y), (x, 1 - y), (y, x), (y, 1 - x), (1 - y, 1 - x), (1 - y, x)]
    sides = (h, w) if face.orientation in SIDEWAYS else (w, h)
    return Area(*centres[face.orientation - 1], *sides)


def _spelt_either_way(sidecar: Path) -> list[Path]:
    return [path for path in (sidecar, sidecar.with_suffix(".XMP")) if os.path.lexists(path)][:1]


def _owns_its_stem(photo: Path) -> bool:
    """Whether no other photo has as good a claim to `stem.xmp`."""
    own = photo.suffix.lower()
    rivals = (RAW_SUFFIXES if own in RAW_SUFFIXES else SUFFIXES | _VIDEO_SUFFIXES) - {own}
    return not any(os.path.lexists(photo.with_suffix(spelt)) for one in rivals for spelt in (one, one.upper()))


def _update(sidecar: Path, named: list[Identification], source: str) -> bool:
    """Bring one sidecar up to date. Says whether that changed it."""
    is_new = not os.path.lexists(sidecar)
    if is_new and not named:
        return False
    tree = _blank(named[0].orientation) if is_new else _read(sidecar)
    regions = tree.findall(".//mwg-rs:RegionList/*/rdf:li", _NAMESPACES)
    ours = [region for region in regions if _is_ours(region, source)]
    taken = [area for region in regions if region not in ours and (area := _named_face(region))]
    areas = [(face.name or "", stored_area(face)) for face in named]
    wanted = [_region(name, area, source) for name, area in areas if not any(map(area.shares_a_face_with, taken))]
    if list(map(_contents, ours)) == list(map(_contents, wanted)):
        return False

    for region in ours:
        region.getparent().remove(region)
    if wanted:
        _region_list(tree, named[0]).extend(wanted)
    with replacing(sidecar.resolve()) as draft, draft.open("wb") as file:
        tree.write(file, encoding="utf-8")
        file.flush()
        if not is_new:  # It may hold years of somebody's edits, which a power cut must not take.
            os.fsync(file.fileno())
    return True


def _read(sidecar: Path) -> etree._ElementTree:
    refusal = f"{sidecar}: left as it is, and without the names, as"
    if not sidecar.is_file() or sidecar.stat().st_size > _LARGEST:
        raise OutputError(f"{refusal} it is not a file of at most {_LARGEST >> 20} MB")
    if not os.access(sidecar, os.W_OK):
        raise OutputError(f"{refusal} it is read-only")
    data = sidecar.read_bytes()
    if not data.strip():
        return _blank(1)
    parser = etree.XMLParser(resolve_entities=False, no_network=True, strip_cdata=False)
    try:
        tree = etree.fromstring(data, parser).getroottree()
    except etree.XMLSyntaxError as error:
        raise OutputError(f"{refusal} it is not well-formed XML ({error.msg})") from None
    if tree.docinfo.doctype or next(tree.iter(_tag("rdf:RDF")), None) is None:
        raise OutputError(f"{refusal} it is not XMP")
    return tree


def _blank(orientation: int) -> etree._ElementTree:
    """An empty sidecar. It repeats the orientation, as some readers look for that beside the regions."""
    root = etree.Element(_tag("x:xmpmeta"), nsmap=_declared("x"))
    rdf = etree.SubElement(root, _tag("rdf:RDF"), nsmap=_declared("rdf"))
    if orientation != 1:
        _add(_description(rdf, "tiff"), "tiff:Orientation", str(orientation))
    return root.getroottree()


def _description(rdf: Element, *prefixes: str) -> Element:
    """A new block of properties. XMP wants all blocks to be about the same thing."""
    about = next((block.get(_tag("rdf:about"), "") for block in rdf.iter(_tag("rdf:Description"))), "")
    return etree.SubElement(rdf, _tag("rdf:Description"), {_tag("rdf:about"): about}, _declared(*prefixes))


def _region_list(tree: etree._ElementTree, face: Identification) -> Element:
    """The sidecar's list of regions, made as far as it is missing."""
    regions = tree.find(".//mwg-rs:Regions", _NAMESPACES)
    if regions is None:
        rdf = next(tree.iter(_tag("rdf:RDF")))
        regions = _add(_description(rdf, "mwg-rs", "stDim", "stArea"), "mwg-rs:Regions")
        assert face.size
        width, height = face.size[::-1] if face.orientation in SIDEWAYS else face.size
        dimensions = _add(regions, "mwg-rs:AppliedToDimensions")
        for field, value in (("w", width), ("h", height), ("unit", "pixel")):
            _add(dimensions, f"stDim:{field}", str(value))
    # A structure's fields can be wrapped in a block of their own.
    fields = next(regions.iterchildren(_tag("rdf:Description")), regions)
    holder = fields.find("mwg-rs:RegionList", _NAMESPACES)
    if holder is None:
        holder = etree.SubElement(fields, _tag("mwg-rs:RegionList"))
    bag = holder.find("*")
    return etree.SubElement(holder, _tag("rdf:Bag")) if bag is None else bag


def _region(name: str, area: Area, source: str) -> Element:
    region = etree.Element(_tag("rdf:li"), {_tag("rdf:parseType"): "Resource"}, _declared("rdf", "mwg-rs", "stArea"))
    _add(region, "mwg-rs:Type", "Face")
    _add(region, "mwg-rs:Name", name)
    _add(region, "mwg-rs:Description", _signature(name, source))
    fields = _add(region, "mwg-rs:Area")
    for field, value in area._asdict().items():
        _add(fields, f"stArea:{field}", f"{value:.5f}")
    _add(fields, "stArea:unit", "normalized")
    return region


def _signature(name: str, source: str) -> str:
    """It repeats the name, so that a region which somebody has corrected no longer counts as ours."""
    return f"Named {name} by vvtorch, from {ascii(source)[1:-1]}"


def _is_ours(region: Element, source: str) -> bool:
    return _field(region, "mwg-rs:Description") == _signature(_field(region, "mwg-rs:Name"), source)


def _named_face(region: Element) -> Area | None:
    """The area of a region, if it is a face with a name."""
    if _field(region, "mwg-rs:Type") not in ("Face", "") or not _field(region, "mwg-rs:Name"):
        return None
    try:
        return Area(*(float(_field(region, f"stArea:{field}")) for field in Area._fields))
    except ValueError:  # A point or a circle.
        return None


def _contents(region: Element) -> list[str]:
    return [_field(region, "mwg-rs:Name"), *(_field(region, f"stArea:{field}") for field in Area._fields)]


def _field(region: Element, name: str) -> str:
    """A field's text. RDF lets it be an element or an attribute."""
    return str(region.xpath(f"string((.//{name} | .//@{name})[1])", namespaces=_NAMESPACES))


def _add(parent: Element, name: str, text: str | None = None) -> Element:
    """Add a field with that text or, with none, a structure."""
    child = etree.SubElement(parent, _tag(name), {} if text is not None else {_tag("rdf:parseType"): "Resource"})
    child.text = text
    return child


def _tag(name: str) -> str:
    prefix, _, local = name.partition(":")
    return f"{{{_NAMESPACES[prefix]}}}{local}"


def _declared(*prefixes: str) -> dict[str, str]:
    return {prefix: _NAMESPACES[prefix] for prefix in prefixes}
