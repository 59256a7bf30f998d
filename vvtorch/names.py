"""People's names: how one is stored, and when two spellings are one name."""

import unicodedata

from vvtorch.errors import GalleryError

MAX_NAME = 200

_INVISIBLE = dict.fromkeys([0x00AD, 0x200B, 0x200E, 0x200F, *range(0x202A, 0x202F), 0x2060, 0xFEFF])
"""Soft hyphens, zero-width spaces, direction marks and byte-order marks, which come along with pasted text."""
_TYPOGRAPHY = str.maketrans("‘’ʼ`‐‑‒–—", "''''-----")
"""Word processors and phones swap these for each other as people type."""


def clean_name(name: str) -> str:
    """A name as it is stored: accents composed, nothing invisible, and single plain spaces.

    Raises:
        GalleryError: It is empty, too long or not printable.
    """
    if not isinstance(name, str):
        raise TypeError(f"name is a {type(name).__name__}; expected a string")
    trimmed = unicodedata.normalize("NFC", name.translate(_INVISIBLE)).strip()
    cleaned = " ".join(trimmed.split())
    if not name_key(cleaned) or len(cleaned) > MAX_NAME or any(map(is_control, trimmed)):
        raise GalleryError(f"{name[:MAX_NAME]!r} is not a name: expected 1 to {MAX_NAME} characters of printable text")
    return cleaned


def name_key(name: str) -> str:
    """What all spellings of a name share. Case, width, spacing and typography do not count; accents do."""
    if not name.isascii():
        visible = "".join(letter for letter in name if unicodedata.category(letter) != "Cf")
        name = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", visible).casefold())
    return " ".join(name.translate(_TYPOGRAPHY).lower().split())


def is_control(letter: str) -> bool:
    """Whether a character would drive a terminal, break a line, or fail to encode."""
    return unicodedata.category(letter) in ("Cc", "Cs") or letter in "\ufffe\uffff"
