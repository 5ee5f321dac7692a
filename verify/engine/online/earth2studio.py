"""An adapter from earth2studio's `IOBackend` protocol to an evaluator. It does not import earth2studio."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from verify.core.errors import InputError
from verify.engine.online.batches import VARIABLE_DIM, is_torch_tensor

# earth2studio's "time" is the initial time.
RENAMED_DIMS = {"time": "init_time"}


@dataclass(frozen=True)
class EvaluatorBackend:
    """Scores the arrays that an earth2studio workflow writes, instead of storing them."""

    declare_system: Callable[[int | None, np.ndarray | None], None]
    update_system: Callable[..., None]

    def add_array(self, coords: Mapping[str, np.ndarray], array_name: str | Sequence[str], **_: Any) -> None:
        """Take the ensemble size and the lead times from the coordinates of the whole run."""
        self.declare_system(
            len(coords["ensemble"]) if "ensemble" in coords else None, coords.get("lead_time")
        )

    def write(self, x: Any, coords: Mapping[str, np.ndarray], array_name: str | Sequence[str]) -> None:
        """Score one tensor, or one for each of `array_name`, whose dimensions are the keys of `coords`."""
        arrays = list(x) if isinstance(x, list | tuple) else [x]
        names = [array_name] if isinstance(array_name, str) else list(map(str, array_name))
        if len(arrays) != len(names):
            raise InputError(f"write() got {len(arrays)} tensors for {len(names)} names. Give one for each.")
        labels = {RENAMED_DIMS.get(dim, dim): values for dim, values in coords.items()}
        if VARIABLE_DIM in labels:
            # The workflow has not split the variables, so the name is only that of the stored array.
            for array in arrays:
                self.update_system(array, dims=list(labels), coords=labels)
            return
        stacked = (sys.modules["torch"] if is_torch_tensor(arrays[0]) else np).stack(arrays)
        self.update_system(stacked, dims=[VARIABLE_DIM, *labels], coords={VARIABLE_DIM: names, **labels})
