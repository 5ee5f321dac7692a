"""Content hashes, which are stored and therefore must not depend on the loop that computes them."""

import numpy as np
import pytest

from verify.kernels.field_hashes import hash_rows


@pytest.mark.parametrize("is_complete", [False, True])
def test_a_complete_row_has_the_same_hash_in_both_loops(is_complete):
    rng, zero = np.random.default_rng(0), np.zeros(1, np.int64)
    values, keys = rng.standard_normal((1, 100), np.float32), rng.integers(1, 2**32, 100, np.uint32)
    words = (values[0].view(np.uint32) ^ 0x7FC00000).tolist()
    expected = sum(word * key for word, key in zip(words, keys.tolist(), strict=True)) % 2**64
    hashes = hash_rows(values, zero, np.ones((1, 100), np.uint8), zero, np.array([is_complete]), keys)
    assert hashes.tolist() == [expected]
