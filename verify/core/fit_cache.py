"""A disk cache of parameters fitted to the data, such as blend weights and percentile thresholds.

Fitting reads the inputs, so the cache saves that pass in later runs and in other shards.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from verify.core.atomic_io import NPZ_READ_ERRORS, write_atomically
from verify.core.case_index import CaseIndex
from verify.core.fields import Field
from verify.core.hashing import compute_digest

Arrays = tuple[np.ndarray, ...]


@dataclass(frozen=True)
class FitCache:
    """Stores one file for each fit and state of its inputs. Concurrent shards write identical files."""

    directory: Path | None  # None in a dry run, whose callers fit nothing
    recipe_digest: int  # a digest of the recipe keys that affect the fields' values

    @property
    def is_dry_run(self) -> bool:
        return self.directory is None

    def get_or_fit(
        self,
        name: tuple[Any, ...],
        inputs: list[tuple[Field, CaseIndex]],
        settings: Any,
        fit: Callable[[], Arrays],
    ) -> Arrays:
        """Return the cached result of `fit`, calling it first if necessary.

        The result may depend only on `settings` and on the (field, cases) pairs in `inputs`.
        """
        assert self.directory is not None, "a dry run reads no field"
        # Computed before reading, so that inputs which change during the fit invalidate the result.
        fingerprint = np.uint64(
            compute_digest(
                self.recipe_digest,
                settings,
                [_compute_input_digest(*field_and_cases) for field_and_cases in inputs],
            )
        )
        path = self.directory / f"fit-{compute_digest(name, fingerprint):016x}.npz"
        with suppress(*NPZ_READ_ERRORS), path.open("rb") as file, np.load(file) as cached:
            if cached["stamp"] == fingerprint:
                return tuple(cached[key] for key in cached if key.startswith("arr_"))
        arrays = fit()
        with write_atomically(path) as temporary, temporary.open("wb") as output_file:
            np.savez(output_file, *arrays, stamp=fingerprint, name=repr(name))
        return arrays


def _compute_input_digest(field: Field, cases: CaseIndex) -> int:
    fingerprints = field.reader.get_fingerprints(cases) if len(cases) else None
    return compute_digest(
        field.source, field.units, field.accumulation_period, field.cell_method, cases, fingerprints
    )
