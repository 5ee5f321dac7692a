"""Merging of the `expver` dimension, which separates final and preliminary data in older ERA5 files."""

from dataclasses import dataclass

import numpy as np

from verify.sources.stored_arrays import IndexSelection, StoredArray

EXPVER_DIM = "expver"


@dataclass(frozen=True, eq=False)
class ExpverMergedArray:
    """An array of the final values (expver 1), with preliminary values (expver 5) where those are missing."""

    array: StoredArray
    missing: tuple[float, ...]

    @property
    def dims(self) -> tuple[str, ...]:
        return self.array.dims

    @property
    def is_fork_safe(self) -> bool:
        return self.array.is_fork_safe

    def get_chunk_size(self, dim: str) -> int:
        return self.array.get_chunk_size(dim)

    def read(self, selection: IndexSelection) -> np.ndarray:
        final, preliminary = np.split(self.array.read(selection), 2, axis=self.dims.index(EXPVER_DIM))
        is_missing = np.isin(final, self.missing) | np.isnan(final) | np.ma.getmask(final)
        where = np.ma.where if np.ma.isMaskedArray(final) else np.where
        return np.asanyarray(where(np.ma.filled(is_missing, True), preliminary, final))
