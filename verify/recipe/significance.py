"""The `significance`, `gates` and `crossings` keys: tests of differences, and limits on scores."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from verify.core.errors import suggest_alternative
from verify.core.validators import OneOrMany
from verify.recipe.base import ConfigModel
from verify.recipe.gates import GateConfig, MetricName
from verify.recipe.metrics import MetricKeys
from verify.recipe.pairing import PairingKeys

SignificanceMethod = Literal[
    "spectral-ratio",
    "bootstrap",
    "spectral",
    "stationary-bootstrap",
    "circular-bootstrap",
    "cluster-bootstrap",
    "block-permutation",
    "ar2",
]
ConfidenceLevel = Annotated[float, Field(ge=50, lt=100)]


class SignificanceConfig(ConfigModel):
    test: SignificanceMethod = "spectral-ratio"
    multiplicity: Literal["benjamini-hochberg", "holm", "none"] = "benjamini-hochberg"
    levels: Annotated[OneOrMany[ConfidenceLevel], AfterValidator(lambda levels: sorted(set(levels)))] = Field(
        [95.0, 99.0, 99.9], min_length=1, max_length=3, description="Confidence levels, in percent."
    )
    block: int | None = Field(
        None, ge=1, description="The block length in initial times. Default: estimated."
    )
    clusters: Literal["day", "event"] = Field(
        "day", description="The resampling unit of the cluster bootstrap."
    )
    draws: int = Field(2000, ge=100, le=50_000, description="The number of resamples.")


class CrossingConfig(ConfigModel):
    """Limits on a metric. The result is the lead time at which the score first becomes worse than each."""

    metric: MetricName
    limits: OneOrMany[float] = Field(min_length=1)
    variables: OneOrMany[str] | None = None


class SignificanceKeys(MetricKeys, PairingKeys):
    significance: SignificanceConfig = Field(default_factory=lambda: SignificanceConfig.model_validate({}))
    gates: OneOrMany[GateConfig] = Field(
        [], description="Cells that must not get worse: a failure exits with 3."
    )
    crossings: OneOrMany[CrossingConfig] = Field(
        [], description="Limits, for the leads at which scores cross them."
    )

    @model_validator(mode="after")
    def _check_gate_and_crossing_names(self) -> Self:
        baseline_gates = [gate for gate in self.gates if gate.compares_with_baseline(self.baseline)]
        if baseline_gates and self.baseline is None:
            raise ValueError(
                "gates: a gate compares with the baseline, and there is none. Add  baseline, or give the "
                "gate only min_value, max_value or min_times."
            )
        compared_metrics = [name for gate in baseline_gates for name in gate.metrics or ()]
        metrics = {request.scores[0].metric.name: request.scores[0].metric for request in self.requests}
        gated_metrics = [name for gate in self.gates for name in gate.metrics or ()]
        for key, names in (
            ("gates", gated_metrics),
            ("crossings", [entry.metric for entry in self.crossings]),
        ):
            for name in names:
                if name not in metrics:
                    raise ValueError(
                        f'{key}: "{name}" is not under metrics. {suggest_alternative(name, metrics)}'
                    )
                if metrics[name].better is None and (key == "crossings" or name in compared_metrics):
                    raise ValueError(
                        f"{key}: {name} is neither better nor worse for higher values. Remove it from {key}."
                    )
        for name in (name for gate in self.gates for name in gate.systems or ()):
            if name not in self.systems:
                raise ValueError(
                    f'gates: "{name}" is not a forecast. {suggest_alternative(name, self.systems)}'
                )
        return self
