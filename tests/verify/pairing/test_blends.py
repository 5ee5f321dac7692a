"""Reading blends together with their parts."""

from dataclasses import dataclass

import numpy as np
import pytest

from verify.core.blend_weights import BlendWeights
from verify.core.case_index import NO_LEAD, CaseIndex
from verify.core.field_batch import FieldBatch
from verify.core.fields import read_sources
from verify.pairing.blends import BlendReader


@dataclass
class CountingReader:
    value: float
    read_count: int = 0

    def read(self, cases):
        self.read_count += 1
        return FieldBatch.from_array(np.full((len(cases), 1, 1), self.value))


@pytest.mark.parametrize("names", [["a", "b", "mean"], ["mean", "a"], ["mean", "pool"]])
def test_each_part_is_read_once(names):
    parts = {"a": CountingReader(4.0), "b": CountingReader(8.0)}
    readers = parts | {
        "mean": BlendReader(parts, BlendWeights(["a", "b"], [[[[0.75, 0.25]]]])),
        "pool": BlendReader(parts, None),
    }
    cases = CaseIndex.from_product(np.array(["2020-01-01"], "M8[s]"), NO_LEAD, np.zeros(1))
    batches = read_sources({name: readers[name] for name in names}, cases)
    assert list(batches) == names
    assert batches["mean"].to_dense().item() == 5
    assert [reader.read_count for reader in parts.values()] == [1, 1]
