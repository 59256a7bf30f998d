"""Text on pictures, in any script that the machine has a font for."""

import functools
import itertools
import math
import unicodedata
from collections.abc import Iterator

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font
from PIL import Image, ImageDraw, ImageFont

_FIRST_CHOICE = "DejaVu Sans"
"""It comes with matplotlib, and has Latin, Greek, Cyrillic, Armenian, Georgian, Hebrew and Arabic."""
_ASCENT, _HEIGHT = 1.05, 1.4
"""Where a line's baseline lies, and how high the line is, in font sizes."""


def lettering(text: str, size: int) -> Image.Image:
    """One line of text, as a mask in mode L.

    Args:
        text: A letter that no installed font has is written as its code, such as U+674E.
        size: The font's size in pixels.
    """
    runs = [(run, ImageFont.truetype(file, size)) for run, file in _runs(text)]
    widths = [font.getlength(run) for run, font in runs]
    mask = Image.new("L", (math.ceil(sum(widths)) + 1, round(size * _HEIGHT)))
    for (run, font), left in zip(runs, itertools.accumulate([0.0, *widths]), strict=False):
        ImageDraw.Draw(mask).text((left, size * _ASCENT), run, 255, font, anchor="ls")
    return mask


def _runs(text: str) -> Iterator[tuple[str, str]]:
    """The stretches of a text that one font can write, each with that font's file."""
    first_choice = str(font_manager.findfont(_FIRST_CHOICE))
    run, file = "", first_choice
    for letter in text:
        joins_run = unicodedata.category(letter)[0] in "MZ" or unicodedata.category(letter) == "Cf"
        if joins_run and (_has(file, letter) or unicodedata.category(letter) == "Cf"):
            run += letter
            continue
        wanted = next((one for one in (first_choice, file) if _has(one, letter)), None) or _font_with(letter)
        if wanted is None:
            letter = f"U+{ord(letter):04X} "
            wanted = first_choice
        if wanted != file:
            yield run, file
            run, file = "", wanted
        run += letter
    yield run, file


@functools.cache
def _font_with(letter: str) -> str | None:
    """The file of an installed font that has a letter. Plain sans-serif fonts come first."""

    def fancy(file: str) -> tuple[bool, bool, str]:
        name = file.lower()
        return any(style in name for style in ("bold", "italic", "oblique", "light")), "sans" not in name, name

    return next((file for file in sorted(_installed(), key=fancy) if _has(file, letter)), None)


@functools.cache
def _installed() -> list[str]:
    return font_manager.findSystemFonts()


def _has(file: str, letter: str) -> bool:
    return ord(letter) in _letters_of(file)


@functools.lru_cache(maxsize=16)
def _letters_of(file: str) -> frozenset[int]:
    try:
        font = FT2Font(file)
    except (OSError, RuntimeError):  # A damaged font.
        return frozenset()
    return frozenset(font.get_charmap() if font.scalable else ())
