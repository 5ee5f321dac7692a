"""Decides whether stores have the same truth, even if they have no case in common."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from pathlib import PurePath

import numpy as np
import pandas as pd

from verify.core.case_index import CaseIndex, format_time_range
from verify.recipe.pairing import TRUTH
from verify.store.archive import Archive
from verify.store.identities import UNKNOWN_HASH, hash_cases
from verify.store.manifest import StoredVariable

# File formats and times of the year, which do not identify a data set.
GENERIC_WORD_PATTERN = re.compile(
    r"nc|netcdf|zarr|grib|grb|csv|tsv|txt|parquet|hdf|gz|bz|zip|dat|bufr|tiff?|jan(uary)?|feb(ruary)?|"
    r"mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?|"
    r"winter|spring|summer|autumn|fall|djf|mam|jja|son"
)
# Wildcards, and the placeholder of a Dataset from Python, which is entirely in parentheses.
WILDCARD_PATTERN = re.compile(r"[*?]|\{.*?\}|\[.*?\]|<.*?>|^\(.*\)$")


def list_name_words(sources: Mapping[str, str]) -> set[str]:
    """Return the words that name the truth, given the comma-separated paths of each of `sources`.

    They come from the last component that has any, so both "/a/era5/2025/*.nc" and "/b/era5-2026.zarr" give
    {"era"}. A directory that also contains a forecast does not name the truth.
    """
    paths = {name: text.lower().split(", ") for name, text in sources.items()}
    truth_paths = paths.pop(TRUTH, [])
    shared = {parent for group in paths.values() for path in group for parent in PurePath(path).parents}
    words: set[str] = set()
    for path in map(PurePath, truth_paths):
        names = (WILDCARD_PATTERN.sub(" ", item.name) for item in (path, *path.parents) if item not in shared)
        candidates = (
            {word for word in re.findall(r"[^\W\d_]{2,}", name) if not GENERIC_WORD_PATTERN.fullmatch(word)}
            for name in names
        )
        words |= next(filter(None, candidates), set())
    return words


def has_related_truth_paths(first: Mapping[str, str], second: Mapping[str, str]) -> bool:
    """Return False if two values of `VariableDefinition.sources` name their truths differently."""
    words = [list_name_words(sources) for sources in (first, second)]
    filenames = {PurePath(sources.get(TRUTH, "")).name for sources in (first, second)}
    is_same_filename = len(filenames) == 1 and not WILDCARD_PATTERN.search(filenames.pop())
    return is_same_filename or not all(words) or bool(words[0] & words[1])


@dataclass(frozen=True, eq=False)
class StoredTruth:
    """What one store knows of the truth of a variable."""

    variable: StoredVariable
    hashes: pd.DataFrame  # the columns `valid_time`, `level` and `truth`, with a row for each case

    @classmethod
    def from_rows(cls, variable: StoredVariable, rows: pd.DataFrame) -> "StoredTruth":
        cases = CaseIndex.from_product(variable.init_times, variable.lead_times, np.array(variable.levels))
        labels = {"case": hash_cases(cases), "valid_time": cases.valid_time, "level": cases.level}
        known = rows[rows["truth"] != UNKNOWN_HASH].drop_duplicates("case", keep="last")
        hashes = known[["case", "truth"]].merge(pd.DataFrame(labels))
        return cls(variable, hashes.drop(columns="case"))

    @property
    def path(self) -> str:
        return self.variable.get_definition().sources.get(TRUTH, "")

    @property
    def has_repeated_fields(self) -> bool:
        """Whether lead times share the field of a valid time, unlike totals since the initial time."""
        repeated_count = self.hashes.duplicated(["valid_time", "level"]).sum()
        return bool(repeated_count and self.hashes.duplicated().sum() == repeated_count)


def iter_truth_differences(
    truths: Mapping[Archive, StoredTruth], *, compare_paths: bool
) -> Iterator[tuple[Archive, Archive, str]]:
    """Yield the pairs of stores whose truths differ, with the difference.

    Values at shared valid times decide. Stores that no values connect need related paths.
    """
    groups = {archive: {archive} for archive in truths}
    for first, second in combinations(truths, 2):
        pair = truths[first], truths[second]
        shared = pd.merge(*(item.hashes.drop_duplicates() for item in pair), on=["valid_time", "level"])
        is_related = has_related_truth_paths(*(item.variable.get_definition().sources for item in pair))
        is_linked = any(
            archive.links.is_same_source(TRUTH, pair[0].path, pair[1].path) for archive in (first, second)
        )
        if not (is_equal := (shared["truth_x"] == shared["truth_y"]).any()) and len(shared):
            # The hash of a station truth also depends on the stations that the forecasts have.
            is_gridded = "stations" not in pair[0].variable.get_definition().content
            if is_gridded and any(item.has_repeated_fields for item in pair):
                yield (
                    first,
                    second,
                    f'the truth has different values of "{pair[0].variable.name}" at all valid times that '
                    f"both have ({format_time_range(shared['valid_time'].to_numpy())}). "
                    "Sum both against the same truth.",
                )
        if is_equal or is_linked or is_related:
            group = groups[first] | groups[second]
            groups |= dict.fromkeys(group, group)
    for first, second in combinations(truths, 2) if compare_paths else ():
        if second not in groups[first]:
            yield (
                first,
                second,
                f"the truths have unrelated paths ({truths[first].path} and {truths[second].path}), and no "
                "field in common. If they are the same data set, add  --same-source truth.",
            )
