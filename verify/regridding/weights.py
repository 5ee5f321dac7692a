"""Regridding weights as a Kronecker product, which is small if the two grids share their axes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from verify.kernels.regridding import MIN_VALID_FRACTION, apply_regrid_weights


@dataclass(frozen=True, eq=False)
class RegridWeights:
    """The (target point, source point) matrix `rows` ⊗ `columns`."""

    rows: sparse.csr_array
    columns: sparse.csr_array

    @classmethod
    def from_matrix(cls, matrix: sparse.csr_array) -> "RegridWeights":
        """Wrap a matrix that has no factors, by treating both grids as a single row."""
        return cls(sparse.csr_array(np.ones((1, 1))), matrix)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for arrays in self._factor_arrays for array in arrays)

    @cached_property
    def _factor_arrays(self) -> list[Any]:
        # Fixed dtypes avoid compiling the kernel several times.
        return [
            (factor.indptr.astype(np.int64), factor.indices.astype(np.int32, copy=False), factor.data)
            for factor in (self.rows, self.columns)
        ]

    def find_covered_points(self) -> np.ndarray:
        """Return a mask of the target points of which the source covers at least half."""
        column_sums = self.columns.sum(axis=1)
        return np.concatenate([total * column_sums >= MIN_VALID_FRACTION for total in self.rows.sum(axis=1)])

    def compute_means(self, values: np.ndarray, target_indices: np.ndarray) -> np.ndarray:
        """Return the weighted means of (row, source point) `values` at `target_indices`."""
        result = np.empty((len(values), len(target_indices)), values.dtype)
        indices = target_indices.astype(np.int32, copy=False)
        apply_regrid_weights(values, *self._factor_arrays, self.columns.shape[1], indices, result)
        return result
