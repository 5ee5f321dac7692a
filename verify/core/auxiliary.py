"""Auxiliary fields that a statistic can require in addition to forecast and truth, such as a climatology."""

from collections.abc import Hashable
from typing import Literal, NamedTuple

# The source name of the auxiliary fields that all systems share.
CLIMATOLOGY = "climatology"


class AuxiliaryRequirement(NamedTuple):
    """One required field: a statistic of a climatology, a wind component, or a history up to each case."""

    kind: Literal[
        "mean", "distribution", "quantile", "own quantile", "exceedance", "dry fraction", "heavy limit",
        "u", "v", "frames", "spells",
    ]  # fmt: skip
    # The probability of a quantile, or the SEEPS dry threshold in millimetres.
    value: float = 0.0
    # The statistic whose settings define the spells.
    statistic: Hashable = None


CLIMATE_MEAN, DISTRIBUTION, WIND_U, WIND_V = (
    AuxiliaryRequirement("mean"),
    AuxiliaryRequirement("distribution"),
    AuxiliaryRequirement("u"),
    AuxiliaryRequirement("v"),
)
FRAME_HISTORY = AuxiliaryRequirement("frames")


class MissingAuxiliaryError(Exception):
    """A required auxiliary field is unavailable for a variable. The message gives cause and remedy."""
