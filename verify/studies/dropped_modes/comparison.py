"""The comparison of one system's fields with the observed ones, and the tables that it gives."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from verify.scoring.strata import Stratum
from verify.studies.modes import SampleComparison

# A relative weight below this marks a sample that the other side almost never has.
LOW_WEIGHT = 0.2
SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True, eq=False)
class SystemComparison:
    """The features of one system and of the truth for one field, and their reweighting."""

    field: str
    system: str
    fits: SampleComparison
    cases: pd.DataFrame  # with the columns init, lead and valid_time
    feature_names: list[str]
    truth: np.ndarray  # (case, feature)
    model: np.ndarray  # (case, member, feature)
    strata: list[tuple[Stratum, np.ndarray]]  # each with its mask over cases

    @property
    def truth_weights(self) -> np.ndarray:
        """The weights of the observed cases: from the one-sample fit, or else from the two-sample fit."""
        return self.fits.two_sample_weights if self.fits.one.weights is None else self.fits.weights

    @property
    def model_means(self) -> np.ndarray:
        return np.nanmean(self.model, axis=1).mean(axis=0)

    @property
    def shifts(self) -> np.ndarray:
        """The system's mean of each feature minus the truth's, in the truth's standard deviations."""
        spread = self.truth.std(axis=0)
        is_variable = spread > 1e-9 * np.abs(self.truth).max(axis=0)
        return (self.model_means - self.truth.mean(axis=0)) / np.where(is_variable, spread, np.nan)

    def build_summary(self) -> pd.DataFrame:
        fits = self.fits
        is_significant = fits.p_value < SIGNIFICANCE_LEVEL
        if np.isnan(fits.p_value) or (is_significant and fits.two.weights is None):
            dropped_count = unrealistic_count = np.nan
        elif is_significant:
            dropped_count = int(np.count_nonzero(self.truth_weights < LOW_WEIGHT))
            unrealistic_count = int(np.count_nonzero(fits.model_weights < LOW_WEIGHT))
        else:
            # Chance could explain the weights, so no case counts against the system.
            dropped_count = unrealistic_count = 0
        row = {
            "cases": len(self.cases),
            "moments": fits.moments,
            "fit": fits.one.status,
            "divergence": fits.one.divergence,
            "two_sample_fit": fits.two.status,
            "two_sample_divergence": fits.two.divergence,
            "p_value": fits.p_value,
            "dropped": dropped_count,
            "unrealistic": unrealistic_count,
        }
        return self._add_identifiers([row])

    def list_dropped_cases(self) -> pd.DataFrame:
        rows = self.cases.assign(weight=self.fits.weights, two_sample_weight=self.fits.two_sample_weights)
        dropped = self._add_identifiers(rows[self.truth_weights < LOW_WEIGHT])
        return dropped.sort_values(["weight", "two_sample_weight"], kind="stable")

    def list_unrealistic_samples(self) -> pd.DataFrame:
        weights = self.fits.model_weights
        cases, members = np.nonzero(weights < LOW_WEIGHT)
        rows = self.cases.iloc[cases].assign(member=members + 1, weight=weights[cases, members])
        return self._add_identifiers(rows.reset_index(drop=True)).sort_values("weight", kind="stable")

    def compare_label_shares(self) -> pd.DataFrame:
        """Return each stratum's share of the observed cases, and its share after reweighting."""
        weights = self.fits.weights
        rows, is_used = [], np.isfinite(weights)
        for stratum, case_mask in self.strata:
            if (in_stratum := case_mask & is_used).any():
                observed, modelled = (
                    in_stratum.sum() / is_used.sum(),
                    weights[in_stratum].sum() / is_used.sum(),
                )
                rows.append(
                    [stratum.kind, stratum.label, in_stratum.sum(), observed, modelled, modelled / observed]
                )
        columns = ["by", "label", "cases", "observed_share", "model_share", "ratio"]
        return self._add_identifiers(pd.DataFrame(rows, columns=columns))

    def compare_feature_means(self) -> pd.DataFrame:
        means = {"observed": self.truth.mean(axis=0), "model": self.model_means}
        return self._add_identifiers({"feature": self.feature_names, **means, "shift": self.shifts})

    def _add_identifiers(self, rows: Any) -> pd.DataFrame:
        table = pd.DataFrame(rows)
        identifiers = pd.DataFrame({"field": self.field, "system": self.system}, table.index)
        return pd.concat([identifiers, table], axis=1)
