"""Arrange a table of scores as panels in one of three layouts: operational, heatmap or league."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from scorecards import labels
from scorecards.card.cells import CardCells
from scorecards.card.external import EXTERNAL_FOOTNOTE
from scorecards.card.panels import (
    COVERAGE_LABEL,
    LabelTuple,
    Panel,
    add_coverage_rows,
    build_panel,
    group_rows,
)

LAYOUTS = ("operational", "heatmap", "league")
# These limits choose the default layout. Many levels are easier to read as a heatmap than as rows.
MAX_OPERATIONAL_LEVELS = 8
MIN_LEAGUE_SYSTEMS, MAX_LEAGUE_COLUMNS = 5, 240
# In inches. Below NARROW_WIDTH, the legend and the row labels are stacked.
MIN_WIDTH, NARROW_WIDTH, MAX_WIDTH = 3.2, 6.8, 30


@dataclass(frozen=True, eq=False)
class Card:
    """A table of scores and its layout options, independent of the output format."""

    cells: CardCells
    requested_title: str | None = None
    requested_layout: str | None = None
    across: str | None = None  # "region", "stratum" or one kind of stratum, such as "season"
    remarks: Sequence[str] = ()  # warnings that are shown under the title
    notes: Sequence[str] = ()  # neutral sentences that are shown under the title
    width: float | None = None  # of a page, in inches

    def __post_init__(self) -> None:
        if self.requested_layout not in (None, *LAYOUTS):
            raise ValueError(f'Unknown layout "{self.requested_layout}". Valid values: {", ".join(LAYOUTS)}.')
        if self.across not in (None, "region", "stratum") and self.strata == [labels.POOLED_LABEL]:
            raise ValueError(
                f'across: the scores have no strata by "{self.across}". Choose "region" or "stratum".'
            )
        if self.width is not None and not MIN_WIDTH <= self.width <= MAX_WIDTH:
            raise ValueError(f"width must be from {MIN_WIDTH} to {MAX_WIDTH} inches, but is {self.width}.")

    @property
    def margin(self) -> float:
        """The margin in inches. A page of a requested width is for a document, which has its own margins."""
        return 0.3 if self.width is None else 0.05

    @property
    def content_width(self) -> float | None:
        return None if self.width is None else self.width - 2 * self.margin

    @property
    def is_narrow(self) -> bool:
        return self.width is not None and self.width < NARROW_WIDTH

    @cached_property
    def strata(self) -> list[str]:
        """The labels of the strata that the card shows."""
        names, stratifications = self.cells.facets["stratum"], self.cells.scores["stratified_by"]
        if self.across in (None, "region", "stratum"):
            return list(names.cat.categories)
        return list(names[stratifications.isna() | (stratifications == self.across)].unique())

    @cached_property
    def layout(self) -> str:
        """The requested layout, or the default for the shape of the table."""
        cells, facets = self.cells, self.cells.facets
        has_gains = np.isfinite(cells.gain).any()
        if self.requested_layout == "heatmap" and not has_gains:
            return "operational"  # there is no improvement to colour it by
        if self.requested_layout or self.across:
            return self.requested_layout or "operational"
        if has_gains and len(facets["level"].cat.categories) > MAX_OPERATIONAL_LEVELS:
            return "heatmap"
        system_count = len(facets["system"].cat.categories)
        has_many_systems = system_count >= (MIN_LEAGUE_SYSTEMS if cells.is_compared else 2)
        return (
            "league"
            if has_many_systems and len(facets) <= system_count * MAX_LEAGUE_COLUMNS
            else "operational"
        )

    @property
    def shows_values(self) -> bool:
        return self.layout == "league" or not self.cells.is_compared

    @cached_property
    def panels(self) -> list[Panel]:
        if self.layout == "heatmap":
            return list(_build_heatmap_panels(self))
        if self.layout == "league":
            return list(_build_league_panels(self))
        return list(_build_operational_panels(self))

    @cached_property
    def headings(self) -> dict[str, str]:
        systems = self.cells.facets["system"].cat.categories
        return dict(zip(systems, labels.format_headings(self.cells.scores), strict=True))

    @cached_property
    def title(self) -> str:
        if self.requested_title:
            return labels.to_single_line(self.requested_title)
        systems = self.cells.facets["system"].iloc[self.cells.candidate_rows].unique()
        if len(systems) == 1:
            return self.headings[systems[0]]
        names = labels.join_with_and(list(systems)) if len(systems) <= 3 else f"{len(systems)} systems"
        baselines = self.cells.scores["baseline"].dropna()
        return f"{names} against {labels.to_single_line(baselines.iloc[0])}" if len(baselines) else names

    @cached_property
    def sample_description(self) -> str:
        if self.cells.is_external[:-1].all():
            return "Published scores"
        return labels.describe_sample(self.cells.scores)

    @cached_property
    def footnotes(self) -> list[str]:
        footnotes = labels.build_footnotes(self.cells.scores)
        if self.cells.is_external.any():
            footnotes.append(EXTERNAL_FOOTNOTE)
        if self.cells.is_damping_gain.any():
            footnotes.append(
                "A corner mark, or ° in a table, flags a gain that a damped baseline also gives."
            )
        if self.layout == "league" and self.cells.is_compared:
            footnotes.append("Systems are ordered by their mean rank.")
        if self.layout == "league" and any(panel.is_best.any() for panel in self.panels):
            ties = (
                "" if self.cells.tied_with_best is None else ", as are those tied with it at 95% confidence"
            )
            noun = "computed value" if self.cells.is_external.any() and ties else "value"
            footnotes.append(f"The best {noun} in each column is bold{ties}.")
        if self.layout == "operational" and np.isfinite(self.cells.change).any():
            footnotes.append("A number in a cell is the change in %, for a metric with no better or worse.")
        if self.layout == "heatmap":
            footnotes.append(
                "A target is a variable, level and lead; it is won if its score is the better one."
            )
            if np.isfinite(self.cells.change).any():
                footnotes.append(
                    "Metrics with no better or worse are left to the report and the other layouts."
                )
        return footnotes

    def select_strata(self, row_indices: np.ndarray) -> np.ndarray:
        """Return those of `row_indices` whose stratum the card shows."""
        return row_indices[self.cells.facets["stratum"].isin(self.strata).to_numpy()[row_indices]]

    def format_caption(self, **names: str) -> str:
        """Join the labels in `names`, omitting "all cases" and "whole domain" if the facet has no other."""
        facets = self.cells.facets
        return ", ".join(
            name
            for facet, name in names.items()
            if len(facets[facet].cat.categories) > 1
            or name not in (labels.POOLED_LABEL, labels.WHOLE_DOMAIN_LABEL)
        )


def _append_units(cells: CardCells, name: str, grid: np.ndarray) -> str:
    units = cells.scores["units"].iloc[grid.max()]
    return f"{name} [{labels.typeset_units(units)}]" if labels.has_units(units) else name


def _build_operational_panels(card: Card) -> Iterator[Panel]:
    """Yield panels with a row for each variable, level and score, and a block for each region or stratum."""
    cells = card.cells
    has_one_region = len(cells.facets["region"].cat.categories) == 1
    by_region = card.across == "region" or (
        card.across is None and (not has_one_region or len(card.strata) == 1)
    )
    block_facet, panel_facet = ("region", "stratum") if by_region else ("stratum", "region")
    for (name, system), row_indices in group_rows(
        cells, card.select_strata(cells.candidate_rows), [panel_facet, "system"]
    ):
        panel = build_panel(cells, row_indices, ["variable", "level", "score"], [block_facet])
        rows = panel.rows
        if card.shows_values:
            rows = [
                (*row[:2], _append_units(cells, row[2], grid))
                for row, grid in zip(rows, panel.grid, strict=True)
            ]
        panel = replace(
            panel,
            heading=card.headings[system],
            caption=card.format_caption(**{panel_facet: name}),
            rows=rows,
        )
        yield add_coverage_rows(cells, panel, lambda row: (row[0], "", COVERAGE_LABEL))


def _summarize_wins(cells: CardCells, row_indices: np.ndarray) -> tuple[str, int]:
    """Return the formatted percentage of cells with a positive gain, and the number of cells with a gain."""
    gain = cells.gain[row_indices]
    win_count, target_count = int((gain > 0).sum()), int(np.isfinite(gain).sum())
    return labels.format_fraction(win_count, target_count), target_count


def _build_heatmap_panels(card: Card) -> Iterator[Panel]:
    """Yield a level-by-lead tile for each score and variable, and one tile for all single-level variables."""
    cells, facets = card.cells, ["stratum", "region", "system", "score"]
    for (stratum, region, system, score), row_indices in group_rows(
        cells, card.select_strata(cells.candidate_rows), facets
    ):
        caption = card.format_caption(score=score, region=region, stratum=stratum)
        win_share, target_count = _summarize_wins(cells, row_indices)
        if not target_count:
            continue
        caption += f": {win_share} of {target_count:,} targets won"
        better, worse, unclear = (
            (cells.verdict[row_indices] == verdict).sum() for verdict in ("better", "worse", "unclear")
        )
        if better or worse or unclear:
            caption += f"; {better:,} significantly better, {worse:,} significantly worse"
        tiles: list[tuple[str, np.ndarray, list[str]]] = []
        single_level_rows = []
        levels = cells.facets["level"].array.codes
        for (variable,), rows in group_rows(cells, row_indices, ["variable"]):
            if np.ptp(levels[rows]):
                tiles.append((variable, rows, ["level"]))
            else:
                single_level_rows.append(rows)
        if single_level_rows:
            tiles.append(("single level", np.concatenate(single_level_rows), ["variable", "level"]))
        for name, rows, row_facets in tiles:
            win_share, target_count = _summarize_wins(cells, rows)
            panel = build_panel(cells, rows, row_facets, ["score"])
            panel = replace(
                panel,
                heading=card.headings[system],
                caption=caption,
                rows=[(" ".join(row).strip(),) for row in panel.rows],
                blocks=[(name, f"{win_share} won" if target_count else "")],
            )
            yield add_coverage_rows(cells, panel, lambda _: (COVERAGE_LABEL,))


def _build_league_panels(card: Card) -> Iterator[Panel]:
    """Yield panels with a row for each system, best first, and a block for each variable, level and score."""
    cells = card.cells
    shown_rows = card.select_strata(np.arange(len(cells.scores)))
    is_baseline = np.append(cells.scores["system"].isin(cells.scores["baseline"].dropna().unique()), False)
    members = cells.scores["members"].groupby(cells.facets["system"], observed=True).max()
    for (stratum, region), row_indices in group_rows(cells, shown_rows, ["stratum", "region"]):
        panel = build_panel(cells, row_indices, ["system"], ["variable", "level", "score"])
        gain = cells.gain[panel.grid]
        gain[is_baseline[panel.grid] & np.isfinite(gain).any(axis=0)] = 0
        is_ranked = np.isfinite(gain)
        # A rank is the fraction of a column's other systems that are better, so missing data is no advantage.
        better_counts = np.array([(gain > system_gain).sum(axis=0) for system_gain in gain])
        rank_sums = (better_counts / np.maximum(is_ranked.sum(axis=0) - 1, 1)).sum(axis=(1, 2))
        column_counts = is_ranked.sum(axis=(1, 2))
        order = np.argsort(
            np.where(column_counts > 0, rank_sums / np.maximum(column_counts, 1), np.inf), kind="stable"
        )
        ties = cells.tied_with_best
        is_best = is_ranked & (better_counts == 0) if ties is None else ties[panel.grid]
        rows: list[LabelTuple] = []
        for (system,), grid in zip(panel.rows, panel.grid, strict=True):
            ensemble_size = "" if card.is_narrow else labels.format_ensemble_size(members[system])
            rows.append(
                (
                    system,
                    f"baseline, {ensemble_size}".strip(", ") if is_baseline[grid.max()] else ensemble_size,
                )
            )
        panel = replace(
            panel,
            caption=card.format_caption(region=region, stratum=stratum),
            rows=[rows[row] for row in order],
            blocks=[
                (f"{variable} {level}".strip(), _append_units(cells, score, panel.grid[:, block]))
                for block, (variable, level, score) in enumerate(panel.blocks)
            ],
            grid=panel.grid[order],
            is_best=is_best[order],
        )
        yield add_coverage_rows(cells, panel, lambda _: ("", COVERAGE_LABEL))
