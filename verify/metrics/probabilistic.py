"""The statistics that treat a forecast's members as a probability distribution."""

from verify.metrics.base import Statistic
from verify.metrics.climate_skill import ClimateProbabilityErrors, RankedClimateErrors
from verify.metrics.custom import CustomTerms
from verify.metrics.ensemble import MemberDistances, MemberVariance, QuantileLoss, SpreadAndError
from verify.metrics.multivariate import FieldDistances, Variogram
from verify.metrics.pooling import PooledDistances, TailDistances
from verify.metrics.probabilities import ProbabilityStatistic, RankedErrors
from verify.metrics.ranks import RankHistogram

PROBABILISTIC_STATISTICS = (
    *(MemberDistances, PooledDistances, TailDistances, QuantileLoss, FieldDistances, Variogram),
    *(ProbabilityStatistic, RankedErrors, RankHistogram, MemberVariance, SpreadAndError),
    *(ClimateProbabilityErrors, RankedClimateErrors),
)


def is_probabilistic(statistic: Statistic) -> bool:
    if isinstance(statistic, CustomTerms):
        return statistic.members
    return isinstance(statistic, PROBABILISTIC_STATISTICS)
