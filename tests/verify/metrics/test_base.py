"""The declarations of `Sums` subclasses match the computed sums and protect the stored names."""

import pickle

import numpy as np
import pytest

from regions.grids import LatLonGrid
from verify.core.storms import StormGrid, StormRow
from verify.engine.arrays.field_sums import get_sum_shapes
from verify.metrics.base import Sums, declare_component, get_registered_metrics
from verify.metrics.climate_skill import ClimateProbabilityErrors, RankedClimateErrors
from verify.metrics.cyclones import StormStatistic
from verify.metrics.features import FieldFeatures
from verify.metrics.ranks import RankSums
from verify.metrics.study_statistics import ErrorProducts, MemberErrors, TruthAmounts

REQUIRED_SETTINGS = {
    "threshold": 1.0,
    "window": 3,
    "edges": (1.0, 2.0),
    "quantile": 0.5,
    "scales": (1, 3),
    "degrees": (0, 2),
}
STATISTICS = [
    statistic_type(
        **{name: value for name, value in REQUIRED_SETTINGS.items() if name in statistic_type.__match_args__}
    )
    for statistic_type in dict.fromkeys(metric.statistic for metric in get_registered_metrics().values())
] + [ErrorProducts(), MemberErrors(), TruthAmounts(), FieldFeatures(None, None, 2, None, 0)]


@pytest.mark.parametrize("statistic", STATISTICS, ids=lambda statistic: statistic.serialized_name)
def test_every_statistic_declares_the_components_that_it_computes(statistic):
    assert statistic.component_dims
    if (
        not isinstance(statistic, ClimateProbabilityErrors | RankedClimateErrors)
        and not statistic.auxiliary_requirements
    ):
        grid = LatLonGrid(np.linspace(-90, 90, 5), np.arange(0, 360.0, 45))
        if isinstance(statistic, StormStatistic):
            grid = StormGrid((len(StormRow) + 1, 2))
        shapes = get_sum_shapes(statistic, grid, 2)
        expected = {name: len(dims) for name, dims in statistic.component_dims.items()}
        assert {name: len(shape) for name, shape in shapes.items()} == expected


def test_renaming_a_component_is_rejected():
    with pytest.raises(TypeError, match='stored as "hits"'):

        class RenamedSums(Sums):
            hit_count = declare_component("hits")


def test_typed_sums_keep_their_type_and_expose_only_their_arrays():
    sums = pickle.loads(pickle.dumps(RankSums(ranks=np.ones(3)).map_arrays(np.sum)))
    assert (type(sums), vars(sums)) == (RankSums, {"ranks": 3})
    assert not hasattr(RankSums(), "ranks")
