"""The product (such as a probability or an ensemble mean) and the ensemble member of a GRIB message."""

from dataclasses import dataclass
from typing import Literal

from verify.sources.formats.grib.messages import GribMessage, get_scaled_value

MemberType = Literal["member", "control", "high_resolution_control", "negative", "deterministic"]

ENSEMBLE_MEAN = "ensemble_mean"
# The code tables are those of GRIB 2 in WMO-No. 306.
# Code table 4.7.
ENSEMBLE_STATISTICS = {
    0: ENSEMBLE_MEAN,
    1: "weighted_ensemble_mean",
    2: "ensemble_standard_deviation",
    3: "normalized_ensemble_standard_deviation",
    4: "ensemble_spread",
    5: "large_anomaly_index",
    6: "cluster_mean",
    7: "ensemble_interquartile_range",
    8: "ensemble_minimum",
    9: "ensemble_maximum",
    10: "ensemble_variance",
}
# Code table 4.9: the relation, and the limits that it refers to.
PROBABILITY_EVENTS = {
    0: ("below", ("Lower",)),
    1: ("above", ("Upper",)),
    2: ("between", ("Lower", "Upper")),
    3: ("above", ("Lower",)),
    4: ("below", ("Upper",)),
    5: ("equal", ("Lower",)),
}
# Code table 4.3. RTMA stores its analysis error with the template and parameter of the analysis.
GENERATING_PROCESSES = {
    6: "forecast_error",
    7: "analysis_error",
    18: "forecast_difference",
    20: "analysis_increment",
    21: "initialization_increment",
    23: "anomaly",
}
ERROR_TEMPLATE = 7
# Code table 4.10. An average, accumulation, maximum or minimum over time is the variable with a window.
STATISTICAL_PROCESSES = {
    1: "accumulation",
    2: "maximum",
    3: "minimum",
    4: "difference",
    5: "root_mean_square",
    6: "standard_deviation",
    7: "covariance",
    8: "reverse_difference",
    9: "ratio",
    10: "standardized_anomaly",
    11: "summation",
}
WINDOW_PROCESSES = (None, 0, 1, 2, 3, 255)
GRIB1_DIFFERENCE = 5  # timeRangeIndicator
# ECMWF's GRIB 1 encodes the product only as the MARS type.
MARS_TYPES = {
    "em": ENSEMBLE_MEAN,
    "taem": ENSEMBLE_MEAN,
    "hcmean": "hindcast_mean",
    "es": "ensemble_standard_deviation",
    "taes": "ensemble_standard_deviation",
    "ses": "scaled_ensemble_standard_deviation",
    "ep": "probability",
    "fp": "probability_{number}",
    "cm": "cluster_mean_{number}",
    "cs": "cluster_standard_deviation_{number}",
    "pb": "quantile_{number}",
    "pd": "probability_quantile_{number}",
    "efi": "extreme_forecast_index",
    "sot": "shift_of_tails_{number}",
    "fcstdev": "time_standard_deviation",
    "fcmax": "time_maximum",
    "fcmin": "time_minimum",
    "ea": "analysis_error",
    "ef": "first_guess_error",
    "4i": "analysis_increment",
}
# ECMWF's paramIds whose short name already includes the event, as in tpg10, or the index, as in 2ti.
EVENT_PARAMETERS = (range(131001, 131101), range(133001, 134000))
INDEX_PARAMETERS = range(132001, 133000)
# Code table 4.6.
MEMBER_TYPES: dict[int, MemberType] = {0: "high_resolution_control", 1: "control", 2: "negative"}
NCEP = 7
# The forecast types of NCEP's GRIB 1 ensemble extension.
NCEP_CONTROL, NCEP_CLUSTER, NCEP_WHOLE_ENSEMBLE = 1, 4, 5
NCEP_MEMBER_TYPES: dict[int, MemberType] = {NCEP_CONTROL: "control", 2: "negative", 3: "member"}
NCEP_STATISTICS = {1: 0, 2: 1, 11: 2, 12: 3}  # from its productIdentifier to code table 4.7


@dataclass(frozen=True)
class Product:
    """A statistic of a variable. `suffix` is empty for the variable itself."""

    suffix: str = ""
    units: str | None = None  # None: those of the variable

    def qualify_name(self, variable: str) -> str:
        return f"{variable}_{self.suffix}" if self.suffix else variable


def read_product(message: GribMessage) -> Product:
    if message.get_key("edition") == 1:
        parts = [_describe_ncep_statistic(message) or _describe_mars_type(message)]
        if message.get_key("timeRangeIndicator") == GRIB1_DIFFERENCE:
            parts.append("time_difference")
    else:
        parts = [
            *_describe_processing(message),
            _describe_distribution(message) or _describe_mars_type(message),
        ]
    suffix = "_".join(filter(None, parts))
    if not suffix:
        return Product()
    parameter_id = message.get_key("paramId")
    if any(parameter_id in identifiers for identifiers in EVENT_PARAMETERS):
        return Product()
    if parameter_id in INDEX_PARAMETERS and message.get_key("marsType", str) != "sot":
        return Product()
    return Product(suffix, "%" if "probability" in suffix else None)


def read_member(message: GribMessage) -> tuple[MemberType, int]:
    """Return the member's type and number. The number alone need not be unique within an ensemble."""
    number = message.get_key("number")
    if message.get_key("edition") == 1:
        if number is None and (forecast_type := _get_ncep_forecast_type(message)) in NCEP_MEMBER_TYPES:
            identifier = message.get_key("identificationNumber")
            if forecast_type == NCEP_CONTROL:
                return "high_resolution_control" if identifier == 1 else "control", 0
            return NCEP_MEMBER_TYPES[forecast_type], identifier
        # Numbered messages that all name a deterministic stream keep their numbers, and form one ensemble.
        is_deterministic = message.get_key("marsStream", str) in ("oper", "scda")
    else:
        is_deterministic = number is None
    if is_deterministic:
        return "deterministic", number or 0
    return MEMBER_TYPES.get(message.get_key("typeOfEnsembleForecast"), "member"), number or 0


def _describe_distribution(message: GribMessage) -> str:
    """Name a probability, quantile or ensemble statistic. Templates are recognized by their keys."""
    if (code := message.get_key("probabilityType")) is not None:
        relation, sides = PROBABILITY_EVENTS.get(code, (f"type_{code}", ("Lower", "Upper")))
        limits = [get_scaled_value(message, f"{side}Limit") for side in sides]
        return "_".join(
            ["probability", relation, *(f"{limit:.10g}" for limit in limits if limit is not None)]
        )
    if (percent := message.get_key("percentileValue")) is not None:
        return f"percentile_{percent}"
    if (quantile := message.get_key("quantileValue")) is not None:
        return f"quantile_{quantile}_of_{message.get_key('totalNumberOfQuantiles')}"
    if (code := message.get_key("derivedForecast")) is not None:
        statistic = ENSEMBLE_STATISTICS.get(code, f"ensemble_statistic_{code}")
        cluster = message.get_key("clusterIdentifier")
        return statistic if cluster is None else f"{statistic}_{cluster}"
    return ""


def _describe_processing(message: GribMessage) -> list[str]:
    parts = []
    if process := GENERATING_PROCESSES.get(message.get_key("typeOfGeneratingProcess")):
        parts.append(process)
    elif message.get_key("productDefinitionTemplateNumber") == ERROR_TEMPLATE:
        parts.append("error")
    if (code := message.get_key("typeOfStatisticalProcessing")) not in WINDOW_PROCESSES:
        name = STATISTICAL_PROCESSES.get(code, f"statistic_{code}")
        # ecCodes has short names such as std_2t for standard deviations.
        if not message.get_key("shortName", str).startswith("std_"):
            parts.append(f"time_{name}")
    # A spatial average (code 0) is the ordinary meaning of a grid cell's value.
    if (code := message.get_key("statisticalProcess")) not in (None, 0, 255):
        parts.append("spatial_" + STATISTICAL_PROCESSES.get(code, f"statistic_{code}"))
    if (tile := message.get_key("tileIndex")) is not None:
        parts.append(f"tile_{tile}")
    return parts


def _describe_mars_type(message: GribMessage) -> str:
    pattern = MARS_TYPES.get(message.get_key("marsType", str))
    return pattern.format(number=message.get_key("number") or 0) if pattern else ""


def _get_ncep_forecast_type(message: GribMessage) -> int:
    """Return the type in NCEP's GRIB 1 ensemble extension, or 0 if `message` has no such extension."""
    has_extension = message.get_key("centre") == NCEP and message.get_key("productIdentifier") is not None
    return message.get_key("type") if has_extension else 0


def _describe_ncep_statistic(message: GribMessage) -> str:
    forecast_type, code = _get_ncep_forecast_type(message), message.get_key("productIdentifier")
    if forecast_type not in (NCEP_CLUSTER, NCEP_WHOLE_ENSEMBLE):
        return ""
    statistic = ENSEMBLE_STATISTICS.get(NCEP_STATISTICS.get(code, -1), f"ensemble_statistic_{code}")
    if forecast_type == NCEP_CLUSTER:
        return f"{statistic}_{message.get_key('identificationNumber')}"
    return statistic
