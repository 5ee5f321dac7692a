"""Functions that open and read a single source without running a verification."""

import numpy as np

from verify.core.case_index import CaseIndex
from verify.recipe.sources import SourceConfig
from verify.sources.opening import open_source


def open_test_source(path, *, is_truth=False, variables=None, **config):
    return open_source("model", SourceConfig(path=[path], **config), variables, is_truth=is_truth)


def open_test_field(path, variable="t", **config):
    source = open_test_source(path, variables=[variable], **config)
    if variable in source.errors:
        raise source.errors[variable]
    return source.fields[variable]


def read_values(field):
    """Return the values of the field's existing cases as (case, member, point)."""
    cases = CaseIndex.from_product(field.inits, field.leads, field.levels)
    return field.reader.read(cases[field.reader.has_cases(cases)]).to_dense()


def to_hours(durations):
    return (durations / np.timedelta64(1, "h")).tolist()


def to_dates(times):
    return times.astype("M8[h]").astype(str).tolist()
