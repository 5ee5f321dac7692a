"""A record of the cases that each source has, before those missing from any other source are dropped."""

import base64
import zlib
from collections.abc import Mapping
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from verify.core.diagnostics import DiagnosticType

CASES_DROPPED = DiagnosticType(
    "cases_dropped",
    "dropped",
    "{dropped_count} of {total_count} fields are dropped for all systems because {source} lacks them "
    "({init_count} {noun}: {inits})",
)


def _encode_mask(mask: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(np.packbits(mask).tobytes())).decode()


class Inventory(BaseModel):
    """Boolean (init, lead, level) masks on the selected axes, as base64 of zlib-compressed bits."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants", defer_build=True)

    inits: list[int]  # seconds since 1970
    leads: list[int]  # in the variable's `lead_unit`
    levels: list[float]
    truth: str
    truth_span: tuple[int, int]  # the first and last time of the truth, in seconds since 1970
    systems: dict[str, str]

    @classmethod
    def from_masks(
        cls,
        axes: tuple[np.ndarray, np.ndarray, np.ndarray],
        truth_times: np.ndarray,
        truth_mask: np.ndarray,
        system_masks: Mapping[str, np.ndarray],
    ) -> Self:
        inits, leads, levels = axes
        seconds = truth_times.astype("M8[s]").astype(np.int64)
        return cls(
            inits=inits.astype(np.int64).tolist(),
            leads=leads.astype(np.int64).tolist(),
            levels=levels.tolist(),
            truth=_encode_mask(truth_mask),
            truth_span=(int(seconds.min()), int(seconds.max())),
            systems={name: _encode_mask(mask) for name, mask in system_masks.items()},
        )

    def decode_mask(self, encoded: str) -> np.ndarray:
        shape = (len(self.inits), len(self.leads), len(self.levels))
        bits = np.frombuffer(zlib.decompress(base64.b64decode(encoded)), np.uint8)
        return np.unpackbits(bits, count=int(np.prod(shape))).reshape(shape).astype(bool)
