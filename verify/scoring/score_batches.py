"""Batches of scores that differ only in their threshold, and are scored as the cells of one score.

A significance test has a fixed cost of about a millisecond, which dominates a score that has few cells.
"""

import itertools
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from verify.metrics.base import MetricSpec, Statistic, Sums
from verify.metrics.categorical import ContingencyTable
from verify.scoring.comparison import ColumnValues
from verify.significance.estimates import SampleSums, ScoreEstimate
from verify.significance.tester import SignificanceTester

# The limit on cells times initial times in a batch.
MAX_BATCH_VALUES = 2**16
# These tests draw no random numbers, so a cell's result depends only on its family.
BATCHED_TESTS = ("spectral-ratio", "spectral")

SamplesBySystem = dict[str, SampleSums]


@dataclass(frozen=True, eq=False)
class ScoreBatch:
    """The inputs of `compute_score_columns` for the concatenated cells of one or more scores."""

    score: MetricSpec  # the first score
    estimates: dict[str, ScoreEstimate]
    shared_columns: dict[str, ColumnValues]
    tester: SignificanceTester
    parameter_columns: ColumnValues  # replace the columns that describe only the first score


def iter_score_batches(
    scores: list[MetricSpec],
    samples: dict[Statistic, SamplesBySystem],
    shared_columns: dict[str, ColumnValues],
    tester: SignificanceTester,
) -> Iterator[ScoreBatch]:
    """Yield batches that cover `scores` in their order."""
    assert tester.families is not None
    max_count = max(1, MAX_BATCH_VALUES // (len(tester.families) * len(tester.inits)))

    def get_batch_key(score: MetricSpec) -> Hashable:
        table = score.statistic
        if type(table) is not ContingencyTable or isinstance(table.threshold, str):
            return object()
        if tester.config.test not in BATCHED_TESTS or score.metric.is_stepwise or score.metric.sample_bounds:
            return object()
        return score.metric.name, score.options, score.variant, tuple(samples[table])

    for _, similar_scores in itertools.groupby(scores, get_batch_key):
        while batch_scores := list(itertools.islice(similar_scores, max_count)):
            yield _build_batch(batch_scores, samples, shared_columns, tester)


def _build_batch(
    scores: list[MetricSpec],
    samples: dict[Statistic, SamplesBySystem],
    shared_columns: dict[str, ColumnValues],
    tester: SignificanceTester,
) -> ScoreBatch:
    first_score, families, parameter_columns = scores[0], tester.families, {}
    batch_samples = samples[first_score.statistic]
    if len(scores) > 1:
        assert families is not None
        batch_samples = {
            system: _concatenate_cells([samples[score.statistic][system] for score in scores])
            for system in batch_samples
        }
        shared_columns = {
            system: {
                name: np.tile(values, len(scores)) if isinstance(values, np.ndarray) else values
                for name, values in columns.items()
            }
            for system, columns in shared_columns.items()
        }
        # Each score keeps its own families.
        family_offsets = np.arange(len(scores)) * (families.max() + 1)
        tester = replace(tester, families=np.add.outer(family_offsets, families).ravel())
        thresholds = [vars(score.statistic)["threshold"] for score in scores]
        parameter_columns = {"threshold": np.repeat(thresholds, len(families))}
    estimates = {
        system: ScoreEstimate.from_score(sample, first_score) for system, sample in batch_samples.items()
    }
    return ScoreBatch(first_score, estimates, shared_columns, tester, parameter_columns)


def _concatenate_cells(samples: list[SampleSums]) -> SampleSums:
    arrays = {
        name: np.concatenate([getattr(sample.sums, name) for sample in samples], axis=1)
        for name in vars(samples[0].sums)
    }
    return SampleSums.from_sums(Sums(**arrays), np.concatenate([sample.informative for sample in samples]).T)
