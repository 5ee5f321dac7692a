"""The top-level recipe model, which combines the key groups of the other modules in this package."""

from typing import Any, Self

from pydantic import SerializerFunctionWrapHandler, model_serializer, model_validator

from verify.core.credentials import map_strings, redact_url
from verify.core.errors import suggest_alternative
from verify.recipe.aggregation import AggregationKeys
from verify.recipe.cyclones import CycloneKeys
from verify.recipe.figures import FigureKeys
from verify.recipe.monitoring import MonitorKeys
from verify.recipe.outputs import CardKeys, MapKeys
from verify.recipe.pairing import PairingKeys
from verify.recipe.regions import RegionKeys
from verify.recipe.significance import SignificanceKeys
from verify.recipe.strata import StrataKeys
from verify.recipe.studies import StudyKeys


class Recipe(
    MonitorKeys,
    StudyKeys,
    CardKeys,
    MapKeys,
    StrataKeys,
    AggregationKeys,
    SignificanceKeys,
    FigureKeys,
    CycloneKeys,
    RegionKeys,
    PairingKeys,
):
    """The configuration of a verification run.

    Each base class declares one group of keys: the sources and their pairing, regions and weights, metrics
    and figures, significance and gates, strata, cyclones, maps, the scorecard, and studies.
    """

    @model_serializer(mode="wrap")
    def _redact_urls(self, serialize: SerializerFunctionWrapHandler) -> Any:
        return map_strings(serialize(self), redact_url)

    @property
    def has_gates(self) -> bool:
        return bool(self.gates or (self.studies.groups and self.studies.groups.gate))

    @model_validator(mode="after")
    def _check_card_dimension(self) -> Self:
        stratifications = [
            name for entry in self.strata for name in ([entry] if isinstance(entry, str) else entry)
        ]
        if self.conditions:
            stratifications.append("condition")
        if (across := self.card.across) and across not in (
            valid_values := ["region", "stratum", *stratifications]
        ):
            raise ValueError(
                f'card: across: "{across}" is not among the strata. '
                f"{suggest_alternative(across, valid_values)}"
            )
        return self
