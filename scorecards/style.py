"""The colours and symbols that the card, the figures and the HTML report share."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

TEXT_COLOUR, MUTED_COLOUR, LINE_COLOUR, BACKGROUND_COLOUR = "#1c2026", "#5b6470", "#c9ced6", "#ffffff"
NO_DATA_COLOUR, NO_VERDICT_COLOUR, WARNING_COLOUR = "#dcdfe3", "#fbf7ec", "#9a5b00"

# Bin edges of the improvement in percent. The scale is fixed, so that cards are comparable.
SHADE_EDGES = (-50, -20, -10, -5, -2, -1, 1, 2, 5, 10, 20, 50)
# Red to blue through a light neutral, which is distinguishable under common colour vision deficiencies.
SHADES = (
    *("#8c1127", "#bd3337", "#dd6f59", "#f1a385", "#facdb7", "#fce7dc"),
    "#f5f5f4",
    *("#e1edf4", "#c2ddec", "#93c3de", "#5a9fca", "#2e74b2", "#154c88"),
)
# Symbols are white where the absolute improvement exceeds this percentage.
DARK_SHADE_THRESHOLD = 20
NEUTRAL_COLOUR = SHADES[len(SHADES) // 2]
# A variable gets a coverage row if a smaller fraction of the truth was scored.
FULL_COVERAGE = 0.995


@dataclass(frozen=True)
class Symbol:
    """A polygon, in units of the cell size from the cell's centre, with y pointing down."""

    points: tuple[tuple[float, float], ...]
    is_filled: bool = True
    is_muted: bool = False  # drawn in grey
    character: str = ""  # the equivalent in Markdown
    latex: str = ""


_CIRCLE = tuple((0.032 * math.cos(n * math.pi / 6), 0.032 * math.sin(n * math.pi / 6)) for n in range(12))
INCONCLUSIVE_SYMBOLS = {
    "unclear": Symbol(_CIRCLE, is_muted=True, character="·", latex=r"$\cdot$"),
    "untested": Symbol(((-0.3, 0.3), (0.3, -0.3)), is_filled=False, is_muted=True, character="/", latex="/"),
}
# In the small cells of a heatmap, a significant gain has no symbol and a significant loss has this one.
HEATMAP_WORSE_SYMBOL = Symbol(((0.0, 0.15), (0.16, -0.13), (-0.16, -0.13)))
# By verdict: the y direction of the tip, then the hollow and filled Markdown characters and LaTeX commands.
TRIANGLE_DIRECTIONS = {
    "better": (-1, "△▲", (r"\vartriangle", r"\blacktriangle")),
    "worse": (1, "▽▼", (r"\triangledown", r"\blacktriangledown")),
}


def build_symbols(confidence_levels: Sequence[float]) -> dict[str, Symbol]:
    """Return the symbols by name, such as "better 95".

    The triangle of the lowest of several confidence levels is hollow, and those of higher levels grow.
    """
    symbols = dict(INCONCLUSIVE_SYMBOLS)
    for verdict, (tip, characters, commands) in TRIANGLE_DIRECTIONS.items():
        for rank, confidence in enumerate(confidence_levels):
            is_filled = rank > 0 or len(confidence_levels) == 1
            growth = max(rank - 1, 0)
            half_width = 0.18 + 0.1 * growth / max(len(confidence_levels) - 2, 1)
            points = (
                (0.0, 0.9 * tip * half_width),
                (half_width, -0.9 * tip * half_width),
                (-half_width, -0.9 * tip * half_width),
            )
            character, latex = characters[is_filled] * (1 + growth), commands[is_filled] * (1 + growth)
            symbols[f"{verdict} {confidence:g}"] = Symbol(points, is_filled, False, character, f"${latex}$")
    return symbols


# From the palettes of Okabe and Ito and of Tol, which are designed for colour vision deficiencies.
SYSTEM_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#882255")
TRUTH_COLOUR, BASELINE_COLOUR = TEXT_COLOUR, "#7d8590"


def system_colours(systems: Iterable[str], baseline: str | None) -> dict[str, str]:
    """Assign a colour to each system.

    Args:
        systems: All systems of a run in the recipe's order, so that each has the same colour in every
            figure.
        baseline: The system that is drawn in grey, if any.

    Returns:
        A hexadecimal colour for each system. The colours repeat after eight systems.

    Example:
        >>> system_colours(["new", "old"], baseline="old")
        {'new': '#0072b2', 'old': '#7d8590'}
    """
    colours = itertools.cycle(SYSTEM_COLOURS)
    return {name: BASELINE_COLOUR if name == baseline else next(colours) for name in dict.fromkeys(systems)}
