"""Glyph outlines of the card's font, and the measuring, truncating and wrapping of text.

Widths are in inches and font sizes in points. matplotlib is imported on first use, so that
`import scorecards` stays fast.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from scorecards.labels import make_labels_unique

if TYPE_CHECKING:
    from matplotlib.ft2font import FT2Font
    from matplotlib.path import Path

# matplotlib ships this font, so a card looks the same on every machine.
FONT_FAMILY = "DejaVu Sans"
POINTS_PER_INCH = 72
# Glyphs are loaded at this size, at which FreeType's rounding is negligible.
OUTLINE_FONT_SIZE = 1000
OUTLINE_SCALE = 1 / (OUTLINE_FONT_SIZE * POINTS_PER_INCH)
MAX_NAME_LENGTH, MAX_TRUNCATED_END_LENGTH = 200, 80


@dataclass(frozen=True, eq=False)
class Glyph:
    """The outline and the advance width of a character, in inches at a font size of 1 point."""

    outline: "Path"
    advance: float


@cache
def _find_font_file(bold: bool) -> str:
    from matplotlib.font_manager import FontProperties, findfont

    return findfont(FontProperties(family=[FONT_FAMILY], style="normal", weight="bold" if bold else "normal"))


def _load_font(bold: bool) -> "FT2Font":
    from matplotlib.font_manager import get_font

    # matplotlib shares this object with its text renderer, so its state is reset on every use.
    font = get_font(_find_font_file(bold))
    font.clear()
    font.set_size(OUTLINE_FONT_SIZE, POINTS_PER_INCH)
    return font


@cache
def load_glyph(character: str, bold: bool) -> Glyph:
    """Return the glyph of `character`, or the font's placeholder glyph if the font has none."""
    from matplotlib.ft2font import LoadFlags
    from matplotlib.path import Path

    font = _load_font(bold)
    metrics = font.load_glyph(font.get_char_index(ord(character)), LoadFlags.NO_HINTING)
    vertices, codes = font.get_path()
    # FreeType gives the advance as a 16.16 fixed-point number.
    return Glyph(Path(vertices * OUTLINE_SCALE, codes), metrics.linearHoriAdvance / 2**16 * OUTLINE_SCALE)


@cache
def _measure_advance(character: str, next_character: str, bold: bool) -> float:
    """Return the distance between the origins of two characters, kerning included."""
    from matplotlib.ft2font import Kerning

    font = _load_font(bold)
    left, right = font.get_char_index(ord(character)), font.get_char_index(ord(next_character))
    # FreeType gives the kerning as a 26.6 fixed-point number.
    kerning = font.get_kerning(left, right, Kerning.UNFITTED) / 2**6 * OUTLINE_SCALE
    return load_glyph(character, bold).advance + kerning


@lru_cache(maxsize=50_000)
def compute_glyph_offsets(text: str, bold: bool) -> tuple[float, ...]:
    """Return the x offset of each character and then of the text's end, at a font size of 1 point."""
    advances = (_measure_advance(*pair, bold) for pair in itertools.pairwise(f"{text} "))
    return tuple(itertools.accumulate(advances, initial=0.0))


def measure_text_width(text: str, font_size: float, bold: bool = False) -> float:
    return font_size * compute_glyph_offsets(text, bold)[-1]


def truncate_names(names: Sequence[str], max_width: float, font_size: float, bold: bool = False) -> list[str]:
    """Replace the middle of each name that exceeds `max_width`, since names tend to differ at their ends."""

    def truncate_name(name: str) -> str:
        text, end_length = name, min(len(name) // 2, MAX_TRUNCATED_END_LENGTH)
        while end_length > 1 and (
            len(text) > MAX_NAME_LENGTH or measure_text_width(text, font_size, bold) > max_width
        ):
            end_length -= 1
            text = f"{name[:end_length]}…{name[-end_length:]}"
        return text

    unique_names = list(dict.fromkeys(names))
    truncated = dict(zip(unique_names, make_labels_unique(map(truncate_name, unique_names)), strict=True))
    return [truncated[name] for name in names]


def wrap_text(text: str, max_width: float, font_size: float, bold: bool = False) -> list[str]:
    lines: list[str] = []
    for word in truncate_names(text.split(), max_width, font_size, bold):
        if lines and measure_text_width(f"{lines[-1]} {word}", font_size, bold) <= max_width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines
