"""The statistics in which a point's term does not depend on its neighbours. Only these take conditions."""

from verify.metrics.anomalies import AnomalyCovariances, AnomalyMoments, ClimatologyErrors
from verify.metrics.categorical import ContingencyTable
from verify.metrics.climate_skill import ClimateProbabilityErrors, RankedClimateErrors
from verify.metrics.continuous import PointErrors
from verify.metrics.custom import CustomTerms
from verify.metrics.ensemble import MemberDistances, MemberVariance, QuantileLoss, SpreadAndError
from verify.metrics.moments import JointMoments
from verify.metrics.multicategory import ConfusionMatrix
from verify.metrics.pooling import TailDistances
from verify.metrics.probabilities import ProbabilityStatistic, RankedErrors
from verify.metrics.ranks import RankHistogram
from verify.metrics.seeps import SeepsPenalties
from verify.metrics.wind import WindStatistic

POINTWISE_STATISTICS = (
    *(PointErrors, JointMoments, AnomalyMoments, AnomalyCovariances, ClimatologyErrors, WindStatistic),
    *(ContingencyTable, ConfusionMatrix, SeepsPenalties, ProbabilityStatistic, RankedErrors),
    *(MemberDistances, MemberVariance, SpreadAndError, QuantileLoss, TailDistances, RankHistogram),
    *(ClimateProbabilityErrors, RankedClimateErrors, CustomTerms),
)
