"""Measurement of the part of each region that lies outside a forecast's grid or station list.

Pairing crops all sources to their common domain, so these gaps appear in no sum.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from regions.errors import RegionError
from verify.core.errors import InputError
from verify.pairing.pairs import PairedFields
from verify.regridding.regridder import build_regridder
from verify.sampling.region_masks import RegionMaskBuilder

# Fractions by baseline, system and region. The baseline "" is one that exists wherever the truth does.
DomainGaps = dict[str, dict[str, dict[str, float]]]


def measure_domain_gaps(
    pair: PairedFields, baseline: str | None, mask_builder: RegionMaskBuilder
) -> DomainGaps:
    """Return the non-zero fractions of the domain of the truth and a baseline that each forecast misses."""
    grids, truth_name = pair.source_grids, pair.truth.source
    # Stations cannot be regridded to a grid, so the reference is the first source that all others map to.
    for name in sorted(grids, key=lambda name: (name != truth_name, name != baseline)):
        with suppress(InputError, RegionError):
            covered = {
                source: build_regridder(grid, grids[name], "nearest").covered
                for source, grid in grids.items()
            }
            reference_grid = grids[name]
            break
    else:
        return {}
    observed = covered.pop(truth_name)
    if all(mask[observed].all() for mask in covered.values()):
        return {}
    partition = mask_builder.build_for_field(
        replace(pair.truth, grid=reference_grid, reachable_points=None)
    ).partition
    gaps: DomainGaps = {}
    for index, region in enumerate(partition.names):
        weights = partition.weights * (partition.get_region_mask(index) & observed)
        for reference, available in {"": observed, **covered}.items():
            for system, mask in covered.items():
                if lost_weight := np.sum(weights, where=available & ~mask):
                    fraction = float(lost_weight / np.sum(weights, where=available))
                    gaps.setdefault(reference, {}).setdefault(system, {})[region] = fraction
    return gaps
