"""The sequence of radar frames that leads up to a case, for statistics that track cells through time."""

import uuid
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from verify.core.case_index import NO_LEAD, CaseIndex
from verify.core.field_batch import FieldBatch
from verify.core.fields import FieldReader, combine_fingerprints
from verify.kernels.validity import MAX_VALID_MAGNITUDE


class RainRateLaw(NamedTuple):
    """The relation Z = a (scale · value)^b, where `scale` converts the variable to mm/h."""

    scale: float
    a: float
    b: float


@dataclass(frozen=True, eq=False)
class FrameHistory:
    """A field reader whose fingerprint of a case covers every frame up to the case's lead time.

    Attributes:
        offsets: The ascending times of the frames, relative to the initial time.
        is_observed: Whether `reader` is indexed by valid time.
        law: The conversion to reflectivity, or None if the values are in dBZ.
        token: Identifies this history and its copies in worker processes, for caches.
    """

    reader: FieldReader
    offsets: np.ndarray
    is_observed: bool
    law: RainRateLaw | None
    token: uuid.UUID = field(default_factory=uuid.uuid4)

    def _select_frames(self, cases: CaseIndex) -> CaseIndex:
        if not self.is_observed:
            return cases
        return CaseIndex(cases.valid_time, np.zeros(len(cases), NO_LEAD.dtype), cases.level)

    def has_cases(self, cases: CaseIndex) -> np.ndarray:
        return self.reader.has_cases(self._select_frames(cases))

    def read(self, cases: CaseIndex) -> FieldBatch:
        return self.reader.read(self._select_frames(cases))

    def get_fingerprints(self, cases: CaseIndex) -> np.ndarray:
        combined = np.zeros(len(cases), np.uint64)
        for offset in self.offsets:
            frames = CaseIndex(cases.init, np.full(len(cases), offset), cases.level)
            is_used = (offset <= cases.lead) & self.has_cases(frames)
            if is_used.any():
                fingerprints = self.reader.get_fingerprints(self._select_frames(frames[is_used]))
                combined[is_used] = combine_fingerprints([combined[is_used], fingerprints])
        return combined

    def convert_to_dbz(self, values: np.ndarray) -> np.ndarray:
        """Return `values` as reflectivity, with NaN where they are missing."""
        dbz = np.where(np.abs(values) < MAX_VALID_MAGNITUDE, values, np.nan).astype(np.float64)
        if self.law is not None:
            rates = np.maximum(dbz * self.law.scale, 1e-6)
            dbz = 10 * np.log10(self.law.a) + 10 * self.law.b * np.log10(rates)
        # A packed value can decode to slightly less than the threshold that it equals.
        return dbz.round(4)
