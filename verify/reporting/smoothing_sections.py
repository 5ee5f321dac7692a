"""Build the report's diagrams of spherical spectra and of information and noise."""

import itertools
from collections.abc import Iterator

import numpy as np
import xarray as xr

import scorecards
from scorecards.sections import Picture, Section
from scorecards.style import system_colours
from verify.core.case_index import NO_LEVEL, format_field_name
from verify.recipe.regions import WHOLE_DOMAIN
from verify.scoring.figure_selection import MAX_FIELDS
from verify.scoring.results import ScoringResult

SPECTRUM_CAPTION = (
    "Power below the truth's indicates smoothing. Coherence is the correlation with the truth at each "
    "total wavenumber, which smoothing does not change."
)
INFORMATION_CAPTION = (
    "Each point is a lead time, and its distance from the star is the error. Damping moves a point straight "
    "toward the origin; a higher correlation turns it toward the vertical axis."
)


def _iter_fields(result: ScoringResult, name: str) -> Iterator[tuple[str, xr.Dataset]]:
    """Yield the title and curves of each selected field that has the curve `name`, in its first region."""
    curves, config = result.curves, result.recipe.figures
    if "truth" in curves.dims:
        curves = curves.sel(truth=result.scores["truth"].iloc[0])
    regions = config.regions or result.scores["region"].unique()
    for variable, (level_index, level) in itertools.product(
        curves["variable"].values.tolist(), enumerate(curves["level"].fillna(NO_LEVEL).values.tolist())
    ):
        if variable not in (config.variables or [variable]) or level not in (
            NO_LEVEL,
            *(config.levels or [level]),
        ):
            continue
        for region in (region for region in regions if region in curves["region"]):
            field = curves.isel(level=level_index).sel(variable=variable, region=region)
            if config.systems:
                field = field.isel(system=field["system"].isin(config.systems))
            if field[name].notnull().any():
                yield (
                    format_field_name(variable, level) + ("" if region == WHOLE_DOMAIN else f", {region}"),
                    field,
                )
                break


def build_smoothing_sections(result: ScoringResult) -> Iterator[Section]:
    """Yield one section with the diagrams of the first few fields, unless the recipe turns figures off."""
    recipe, pictures = result.recipe, []
    for name in ("spherical_psd", "kinetic_energy_psd", "relative_noise"):
        if name not in result.curves or recipe.figures.draw == []:
            continue
        colours = system_colours([*recipe.systems, *result.curves["system"].values.tolist()], recipe.baseline)
        for title, field in itertools.islice(_iter_fields(result, name), MAX_FIELDS):
            if name == "relative_noise":
                figure = scorecards.plot_information_noise(field, title=title, colours=colours)
                pictures.append(Picture(f"information and noise {title}", INFORMATION_CAPTION, figure))
                continue
            lead_dim = "lead_hours" if "lead_hours" in field[name].dims else "lead_months"
            system_counts = field[name].notnull().any("degree").sum("system")
            field = field.isel({lead_dim: np.flatnonzero(system_counts == system_counts.max())[-1]})
            units = result.scores.loc[result.scores["variable"] == field["variable"].item(), "variable_units"]
            figure = scorecards.plot_spherical_spectra(
                field,
                kinetic_energy=name == "kinetic_energy_psd",
                units=units.fillna("").iloc[0],
                title=f"{title}, at {field[lead_dim].item():g} {lead_dim.removeprefix('lead_')}",
                colours=colours,
            )
            pictures.append(Picture(f"{name} {title}", SPECTRUM_CAPTION, figure))
    if pictures:
        yield Section("Information or smoothing", pictures=pictures)
