"""The content identity of a row: hashes of the truth, the scored sample and the forecast of its case.

An array of identities is uint64 with the shape (case, 3). The hashes are part of the store format.
"""

from collections.abc import Sequence

import numpy as np

from verify.core.case_index import CaseIndex

# The columns. SAMPLE_HASH covers the truth's values at the scored points only.
TRUTH_HASH, SAMPLE_HASH, FORECAST_HASH = range(3)
# The value of a hash that the writer could not compute.
UNKNOWN_HASH = 0


def mix_bits(values: np.ndarray) -> np.ndarray:
    """Apply the SplitMix64 finalizer, a bijection in which each input bit affects every output bit."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(values ^ (values >> np.uint64(31)))


def hash_columns(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Hash parallel arrays of 8-byte values, element by element."""
    combined = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        combined = mix_bits(combined ^ column.view(np.uint64))
    return combined


def hash_cases(cases: CaseIndex) -> np.ndarray:
    return hash_columns([cases.init, cases.lead, cases.level.astype(np.float64)])


def compute_content_fingerprints(digest: int, cases: CaseIndex, identities: np.ndarray) -> np.ndarray:
    """Return the fingerprints of one system's rows. `digest` covers the system's name and all settings."""
    return hash_columns([np.full(len(cases), digest, np.uint64), hash_cases(cases), *identities.T])
