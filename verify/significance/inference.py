"""The interface of a significance test: its settings, its protocol and its result."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from verify.recipe.significance import SignificanceConfig
from verify.significance.estimates import PairedEstimate, ScoreEstimate

# All confidence intervals have the level 1 − ALPHA.
ALPHA = 0.05
# The 80% normal quantile: a true gain this many standard errors above the critical value has 80% power.
POWER_QUANTILE = 0.84

Bounds = tuple[float, float]


@dataclass(frozen=True, eq=False)
class InferenceSettings:
    """The recipe's settings and the structure of the sample, from which a test is constructed.

    Attributes:
        config: The recipe's `significance` section.
        inits: The initial time of each value in a series. Without them, the series is regular.
        families: A family index for each cell. The spectral test pools the evidence on autocorrelation
            within a family. With None, each cell is tested independently.
        batch_length: The number of consecutive initial times that each value in a series sums.
        max_lead: The longest lead time. Runs that are much further apart are presumed less persistent.
    """

    config: SignificanceConfig
    inits: np.ndarray = field(default_factory=lambda: np.empty(0, "M8[s]"))
    families: np.ndarray | None = None
    batch_length: int = 1
    max_lead: np.timedelta64 | None = None


@dataclass(frozen=True, eq=False)
class InferenceResult:
    """Each cell's confidence interval, standard error and p-value against zero, or NaN if untested."""

    lower: np.ndarray
    upper: np.ndarray
    standard_error: np.ndarray
    p_value: np.ndarray

    @classmethod
    def create_untested(cls, cell_count: int) -> "InferenceResult":
        return cls(*np.full((4, cell_count), np.nan))

    @property
    def detectable(self) -> np.ndarray:
        """The true value that the test would detect with a probability of about 80%."""
        return (self.upper - self.lower) / 2 + POWER_QUANTILE * self.standard_error

    def combine_conservatively(self, other: "InferenceResult") -> "InferenceResult":
        """Return the hull of both intervals, with the larger standard error and p-value."""
        return InferenceResult(
            np.minimum(self.lower, other.lower),
            np.maximum(self.upper, other.upper),
            np.maximum(self.standard_error, other.standard_error),
            np.maximum(self.p_value, other.p_value),
        )

    def fill_cells(self, cells: np.ndarray, result: "InferenceResult") -> None:
        """Copy `result` into the cells with the indices `cells`."""
        for name, values in vars(result).items():
            getattr(self, name)[cells] = values


class SignificanceTest(Protocol):
    """A two-sided test, paired by initial time.

    To add a test, write a class that is constructed from `InferenceSettings`, usually a subclass of
    `MeanTest` or `ResamplingTest`. Add it to `tester.SIGNIFICANCE_TESTS`, and add its name to
    `verify.recipe.significance.SignificanceMethod`.
    """

    @property
    def description(self) -> str:
        """The name of the test in the `test` column of scores.csv."""

    @property
    def untested_reason(self) -> str:
        """The note for a cell that has enough initial times but receives no p-value."""

    def test_value(self, estimate: ScoreEstimate, used: np.ndarray, bounds: Bounds) -> InferenceResult:
        """Estimate the uncertainty of one system's score.

        Args:
            estimate: The score in each cell, with the sums that it was computed from.
            used: A (cell, init) mask of the initial times to use. A cell with none stays untested.
            bounds: The range of the metric.

        Returns:
            The confidence interval of each score, and its p-value against zero.
        """

    def test_gain(self, pair: PairedEstimate, used: np.ndarray) -> InferenceResult:
        """Test whether a system and the baseline are equally far from the perfect score.

        Args:
            pair: Both systems' scores on the same cells.
            used: A (cell, init) mask of the initial times to use. A cell with none stays untested.

        Returns:
            The confidence interval and p-value of each gain. A positive gain favours the system.
        """
