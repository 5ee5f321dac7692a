"""Decides which streamed fields stay in memory after an update."""

from collections.abc import Mapping

import numpy as np

from verify.core.accumulation import AccumulationPeriod
from verify.engine.online.buffers import CaseKey, FieldBuffer
from verify.engine.online.plans import KeysByBuffer

# The limit for fields that only a lead time which has not been seen yet could need.
PROVISIONAL_BYTES = 128 * 2**20


def release_fields(
    buffers: list[FieldBuffer],
    required: Mapping[int, KeysByBuffer],
    unpaired_inputs: set[FieldBuffer],
    provisional: Mapping[FieldBuffer, AccumulationPeriod],
) -> int:
    """Copy the fields that may be needed again, drop all others, and return the bytes of the required ones.

    Args:
        buffers: All buffers of a system.
        required: The inputs of the cases that wait for more fields, by initial time.
        unpaired_inputs: The buffers that keep every field, because their variables are not paired yet.
        provisional: The buffers of accumulations whose lead times are not declared, with the scored period.
    """
    required_bytes = 0
    for buffer in buffers:
        keys = buffer.keys
        retained = set(keys) if buffer in unpaired_inputs else set()
        for inputs in required.values() if keys else ():
            retained |= inputs.get(buffer, set()) & keys
        required_bytes += sum(map(buffer.count_bytes, retained))
        if buffer in provisional:
            retained |= _select_provisional(buffer, retained, provisional[buffer], len(provisional))
        buffer.retain_keys(retained)
    return required_bytes


def _select_provisional(
    buffer: FieldBuffer, required: set[CaseKey], period: AccumulationPeriod, buffer_count: int
) -> set[CaseKey]:
    """Return the last period of the current rollouts, and as many other recent fields as the limit allows."""
    newest = buffer.incoming_keys or frozenset(list(buffer.stored)[-1:])
    inits, last_lead = {key[0] for key in newest}, max((key[1] for key in newest), default=0)
    first_lead = last_lead - int(period.astype(np.int64)) if isinstance(period, np.timedelta64) else 0
    selected, remaining_bytes = set(), PROVISIONAL_BYTES // buffer_count
    for key in (*sorted(buffer.incoming_keys, reverse=True), *reversed(buffer.stored)):
        if key in required or key in selected:
            continue
        if not (key[0] in inits and key[1] >= first_lead):
            remaining_bytes -= buffer.count_bytes(key)
            if remaining_bytes < 0:
                buffer.evicted_leads |= {key[1]}
                continue
        selected.add(key)
    return selected
