"""Reading the few whole fields that case studies and blinded pages show."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from verify.core.case_index import CaseIndex
from verify.core.field_batch import Precision
from verify.core.fields import Field
from verify.core.fit_cache import FitCache
from verify.engine.case_objects import CaseOverlays, MemberFields
from verify.engine.fingerprints import RecipeFingerprints
from verify.metrics.sample import ValidatedBatch
from verify.pairing.pairs import PairedFields, pair_sources
from verify.pairing.source_fields import open_sources
from verify.recipe.schema import Recipe
from verify.sampling.blend_systems import add_blends
from verify.sampling.gaps import apply_gap_rules
from verify.sampling.region_masks import RegionMaskBuilder
from verify.sources.scanning import set_scan_workers
from verify.store.case_files import CaseRequest
from verify.store.grid_serialization import serialize_grid

# Larger grids are subsampled, because a map panel has fewer pixels than this along a side.
MAX_CELLS_PER_SIDE = 720
DIMS = ("lead_position", "source", "point")
COMPRESSION = {"zlib": True, "complevel": 1}


@dataclass(frozen=True, eq=False)
class CaseExtractor:
    """Reads fields as they were scored. The sources are opened only when the first case is requested."""

    recipe: Recipe
    sums_directory: Path

    @cached_property
    def _pairs(self) -> list[PairedFields]:
        recipe = self.recipe
        with set_scan_workers(workers=1):
            pairs = apply_gap_rules(pair_sources(open_sources(recipe), recipe), recipe)
            fit_cache = FitCache(self.sums_directory, RecipeFingerprints(recipe).combined)
            return add_blends(pairs, recipe, RegionMaskBuilder(recipe), fit_cache)

    def read_case(self, request: CaseRequest) -> xr.Dataset:
        """Return the serialized grid and `fields`, whose coordinate `scored` marks the common sample."""
        variable, systems = request.variable, request.systems
        pair = next(
            pair
            for pair in self._pairs
            if pair.variable == variable.name and variable.truth in (None, pair.truth.source)
        )
        points, grid_dataset = serialize_grid(pair.truth.grid, MAX_CELLS_PER_SIDE)
        values = np.full((len(request.lead_indices), 1 + len(systems), len(points)), np.nan, "f4")
        is_scored = np.ones((len(request.lead_indices), len(points)), bool)
        overlays = CaseOverlays.from_recipe(self.recipe, pair)
        probability, object_codes = np.full_like(values, np.nan), np.zeros((2, *values.shape), np.int8)
        for frame, lead_index in enumerate(request.lead_indices):
            coordinates = request.init, variable.lead_times[lead_index], variable.levels[request.level_index]
            case = CaseIndex(*(np.array([coordinate]) for coordinate in coordinates))
            shown = {0: _read_members(pair.truth, case.to_valid_time())}
            is_valid = np.ones(shown[0].values.shape[1], bool)
            # The gaps of systems that are not shown reduce the common sample too.
            for system, availability in variable.availability.items():
                if availability[lead_index][request.level_index]:
                    members = _read_members(pair.systems[system], case)
                    is_valid &= np.isfinite(members.values).all(axis=0)
                    if system in systems:
                        source = 1 + systems.index(system)
                        shown[source] = replace(members, values=members.values[:1].copy())
                        if overlays.event and len(members.values) > 1:
                            probability[frame, source] = overlays.compute_probability(members)[points]
            is_scored[frame] = is_valid[points]
            is_valid &= np.isfinite(shown[0].values[0])
            for source, members in shown.items():
                values[frame, source] = members.values[0, points]
                if source and overlays.objects:
                    codes = overlays.classify_objects(shown[0], members, is_valid)
                    object_codes[:, frame, source] = codes[:, points]
            if overlays.event:
                probability[frame, 0] = overlays.compute_probability(shown[0])[points]
        coords: dict[str, Any] = {
            "lead_position": request.lead_indices,
            "source": [pair.truth.source, *systems],
            "init": request.init,
            "scored": (("lead_position", "point"), is_scored),
        }
        if overlays.objects:
            for name, codes in zip(("observed_objects", "forecast_objects"), object_codes, strict=True):
                coords[name] = xr.Variable(DIMS, codes, {"long_name": overlays.format_objects()}, COMPRESSION)
        if np.isfinite(probability[:, 1:]).any():
            long_name = f"Probability of {overlays.format_event()}"
            coords["probability"] = xr.Variable(DIMS, probability, {"long_name": long_name}, COMPRESSION)
        attrs = {"units": variable.units or ""}
        return grid_dataset.assign(fields=xr.DataArray(values, coords, DIMS, attrs=attrs))


def _read_members(field: Field, case: CaseIndex) -> MemberFields:
    """Return (member, point) values of one case, or a single row of NaN if the case has no member."""
    if field.reader.has_cases(case)[0]:
        batch = ValidatedBatch.from_batch(field.reader.read(case)).batch
        if member_count := batch.member_counts[0]:
            return MemberFields(batch.values[batch.rows[0, :member_count]], batch.precision)
    return MemberFields(np.full((1, math.prod(field.grid.shape)), np.nan), Precision())
