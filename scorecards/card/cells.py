"""Derive the appearance of a cell from each row of the table of scores, for all layouts and formats."""

from functools import cached_property

import numpy as np
import pandas as pd

from scorecards import labels, style
from scorecards.card.external import complete_external_rows

FILL_COLOURS = (*style.SHADES, style.NO_VERDICT_COLOUR, style.NO_DATA_COLOUR)
# Indices of FILL_COLOURS.
NO_VERDICT, NO_DATA = len(style.SHADES), len(style.SHADES) + 1
FAILED_TEXT = "fails"
# The note of an RMSE gain that damping the baseline would also give, and its mark in the cell's corner.
DAMPING_NOTE = "damping the baseline gives this gain"
DAMPING_SYMBOL = style.Symbol(((0.45, -0.45), (0.45, -0.15), (0.15, -0.45)), character="°")


class CardCells:
    """The values, colours and symbols of the cells.

    Each per-cell array has one item for each row of `scores`. `has_baseline` aside, each has a final item
    for cells without data, which panels address with the index -1.
    """

    def __init__(self, scores: pd.DataFrame) -> None:
        if scores.empty:
            raise ValueError("scores is empty, so there are no scores to draw. Pass at least one row.")
        self.scores = scores = complete_external_rows(scores.reset_index(drop=True))
        self.facets = labels.build_facets(self.scores)
        self.lead_unit = labels.get_lead_unit(scores)
        self.confidence_levels = labels.get_confidence_levels(scores)
        self.symbols = style.build_symbols(self.confidence_levels)
        self.has_baseline = scores["baseline"].notna().to_numpy()
        self.is_compared = bool(self.has_baseline.any())
        self.value, self.gain, self.shade, self.coverage = (
            self._read_column(name) for name in ("value", "gain", "shade", "coverage")
        )
        self.verdict = np.append(scores["verdict"].fillna("").to_numpy(object), "")

    def _read_column(self, column: str) -> np.ndarray:
        return np.append(self.scores[column].to_numpy(float), np.nan)

    @cached_property
    def tied_with_best(self) -> np.ndarray | None:
        """True where a system is the best or cannot be told from it. None if the table lacks the column."""
        return self._read_column("tied_with_best") == 1 if "tied_with_best" in self.scores else None

    @cached_property
    def is_external(self) -> np.ndarray:
        """True for a published score, which has no sample."""
        return (
            self._read_column("external") == 1
            if "external" in self.scores
            else np.zeros(len(self.value), bool)
        )

    @cached_property
    def failed(self) -> np.ndarray:
        """True where the forecast is too poor to have a value."""
        return (
            self._read_column("failed") == 1 if "failed" in self.scores else np.zeros(len(self.value), bool)
        )

    @cached_property
    def is_damping_gain(self) -> np.ndarray:
        """True where damping the baseline gives the gain, unless that gain is unclear."""
        has_note = self.scores["note"].astype("string").str.contains(DAMPING_NOTE, na=False, regex=False)
        return np.append(has_note.to_numpy(bool), False) & (self.verdict != "unclear")

    def format_value(self, row: int) -> str:
        if self.failed[row]:
            return FAILED_TEXT
        return "" if np.isnan(self.value[row]) else labels.format_number(self.value[row])

    @cached_property
    def candidate_rows(self) -> np.ndarray:
        """The row indices of all systems except the baseline."""
        systems = self.facets["system"].cat.codes.to_numpy()
        return np.flatnonzero(np.isin(systems, systems[self.has_baseline]) | (not self.is_compared))

    @cached_property
    def change(self) -> np.ndarray:
        """The change from the baseline in percent for metrics without an orientation, and otherwise NaN."""
        with np.errstate(divide="ignore", invalid="ignore"):
            change = 100 * self._read_column("difference") / np.abs(self._read_column("baseline_value"))
        return np.where(np.isnan(self.shade) & np.isfinite(change), change, np.nan)

    @cached_property
    def fill(self) -> np.ndarray:
        """The index of each cell's colour in FILL_COLOURS."""
        fallback = np.where(np.isnan(self._read_column("difference")), NO_DATA, NO_VERDICT)
        fallback[self.failed] = 0  # the shade of the largest loss
        return np.where(np.isnan(self.shade), fallback, np.digitize(self.shade, style.SHADE_EDGES))

    @cached_property
    def is_dark(self) -> np.ndarray:
        return (
            (self.shade >= style.DARK_SHADE_THRESHOLD)
            | (self.fill == 0)
            | (self.shade < -style.DARK_SHADE_THRESHOLD)
        )

    @cached_property
    def symbol(self) -> np.ndarray:
        """The key of each cell's symbol in `symbols`, or an empty string."""
        names, confidence = self.verdict.copy(), self._read_column("confidence")
        for verdict in style.TRIANGLE_DIRECTIONS:
            for level in self.confidence_levels:
                names[(self.verdict == verdict) & (confidence == level)] = f"{verdict} {level:g}"
        return names
