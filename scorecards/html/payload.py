"""Pack the report's numbers into compressed typed arrays, which its script reads without parsing."""

import base64
import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

# A column with more distinct values than MAX_DICTIONARY_SIZE is stored as float32 in longer tables.
MAX_FLOAT64_ROWS, MAX_DICTIONARY_SIZE = 12_000, 1024
# A history is drawn about 100 pixels high, so a byte for each value is enough.
MAX_QUANTIZED_GAIN, MISSING_QUANTIZED_GAIN = 127, -128
MIN_HISTORY_LENGTH, MAX_HISTORY_LENGTH, HISTORY_OVERHEAD_BYTES = 48, 750, 32
MAX_SCALE_COUNT = 200


@dataclass(frozen=True, eq=False)
class GainHistories:
    """The gains by initial time of those `rows` of the table of scores that share their `times`."""

    rows: np.ndarray
    times: np.ndarray  # the first initial time of each batch
    gains: np.ndarray  # (row, time)
    worst_times: np.ndarray  # (row, case): single initial times, the worst first
    worst_gains: np.ndarray
    batch_length: int = 1


@dataclass(frozen=True, eq=False)
class CellSpectra:
    """The power spectra from which the scores in `rows` of the table were computed."""

    rows: np.ndarray
    axis: str  # the label of `scales`, such as "wavelength in km"
    scales: np.ndarray
    power: np.ndarray  # (row, scale)
    truth_power: np.ndarray


class PayloadBuilder:
    """A zlib stream of arrays. Each `add_*` method returns a JSON descriptor that locates its data."""

    def __init__(self) -> None:
        self._compressor = zlib.compressobj(1)
        self._compressed: list[bytes] = []
        self._length = 0

    @property
    def size(self) -> int:
        """The approximate length of the result of `encode_base64`."""
        return sum(map(len, self._compressed)) * 4 // 3

    def encode_base64(self) -> str:
        return base64.b64encode(b"".join([*self._compressed, self._compressor.flush()])).decode()

    def add_array(self, values: np.ndarray, dtype: Any) -> dict[str, Any]:
        with np.errstate(over="ignore"):
            data = values.astype(np.dtype(dtype).newbyteorder("<")).tobytes()
        data += bytes(-len(data) % 8)  # a typed array starts at a multiple of its item's size
        descriptor = {"type": np.dtype(dtype).name, "start": self._length, "length": values.size}
        self._compressed.append(self._compressor.compress(data))
        self._length += len(data)
        return descriptor

    def add_labels(self, codes: np.ndarray, names: Sequence[Any]) -> dict[str, Any]:
        texts = [None if pd.isna(name) else str(name) for name in names]
        return {"codes": self.add_array(codes, np.min_scalar_type(len(names))), "names": texts}

    def add_column(self, column: pd.Series) -> dict[str, Any]:
        if not pd.api.types.is_numeric_dtype(column):
            codes, names = pd.factorize(column, use_na_sentinel=False)
            return self.add_labels(codes, names.tolist())
        values = column.to_numpy(float)
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
        if len(distinct) > MAX_DICTIONARY_SIZE:
            return {"numbers": self.add_array(values, "f8" if len(values) <= MAX_FLOAT64_ROWS else "f4")}
        return {
            "codes": self.add_array(codes, np.min_scalar_type(len(distinct))),
            "numbers": self.add_array(distinct, "f8"),
        }

    def add_histories(
        self, histories: Sequence[GainHistories], priority: np.ndarray, max_bytes: int
    ) -> list[dict[str, Any]]:
        """Add the histories at the finest time resolution that fits `max_bytes`.

        If the coarsest resolution does not fit, only the rows with the highest `priority` are added.
        """
        if not histories:
            return []
        rows = np.concatenate([history.rows for history in histories])
        max_length = int(
            np.clip(
                max_bytes // max(len(rows), 1) - HISTORY_OVERHEAD_BYTES,
                MIN_HISTORY_LENGTH,
                MAX_HISTORY_LENGTH,
            )
        )
        longest = min(max_length, max(len(history.times) for history in histories))
        is_selected = np.zeros(len(priority), bool)
        is_selected[
            rows[
                np.argsort(-priority[rows], kind="stable")[: max_bytes // (longest + HISTORY_OVERHEAD_BYTES)]
            ]
        ] = True
        return [
            self._add_history(history, is_selected[history.rows], max_length)
            for history in histories
            if is_selected[history.rows].any()
        ]

    def _add_history(
        self, history: GainHistories, is_selected: np.ndarray, max_length: int
    ) -> dict[str, Any]:
        """Average the selected gains down to `max_length` times, and quantize them to one byte each."""
        gains, batch_length = history.gains[is_selected], math.ceil(len(history.times) / max_length)
        is_finite, starts = np.isfinite(gains), np.arange(0, len(history.times), batch_length)
        gains = np.where(is_finite, gains, 0)
        if batch_length > 1:
            counts = np.add.reduceat(is_finite, starts, axis=1, dtype=int)
            gains, is_finite = np.add.reduceat(gains, starts, axis=1) / np.maximum(counts, 1), counts > 0
        scales = np.abs(gains).max(axis=1, keepdims=True) / MAX_QUANTIZED_GAIN
        quantized = np.where(
            is_finite, np.rint(gains / np.where(scales > 0, scales, 1)), MISSING_QUANTIZED_GAIN
        )
        return {
            "batch": batch_length * history.batch_length,
            "rows": self.add_array(history.rows[is_selected], "u4"),
            "times": self.add_array(history.times[starts].astype("M8[m]"), "i4"),
            "steps": self.add_array(quantized, "i1"),
            "scales": self.add_array(scales, "f4"),
            "worstTimes": self.add_array(history.worst_times[is_selected].astype("M8[m]"), "i4"),
            "worstGains": self.add_array(history.worst_gains[is_selected], "f4"),
        }

    def add_spectra(self, spectra: CellSpectra, max_bytes: int) -> dict[str, Any]:
        """Add the rows that fit `max_bytes`, in decibels, at approximately log-spaced scales."""
        usable = np.flatnonzero((spectra.scales > 0) & np.isfinite(spectra.truth_power).any(axis=0))
        logarithms = np.log10(spectra.scales[usable])
        bins = np.round(logarithms * MAX_SCALE_COUNT / (np.ptp(logarithms) or 1))
        selected = usable[np.unique(bins, return_index=True)[1]]
        rows = slice(max_bytes // (8 * len(selected)))
        with np.errstate(divide="ignore", invalid="ignore"):
            power, truth = (
                10 * np.log10(values[rows, selected]) for values in (spectra.power, spectra.truth_power)
            )
        return {
            "axis": spectra.axis,
            "rows": self.add_array(spectra.rows[rows], "u4"),
            "scales": self.add_array(spectra.scales[selected], "f4"),
            "power": self.add_array(power, "f4"),
            "truthPower": self.add_array(truth, "f4"),
        }
