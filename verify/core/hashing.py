"""64-bit digests of values and files, which are identical in every process."""

import dataclasses
import hashlib
import os
import pickle
import time
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr
from pydantic import BaseModel

from verify.core.source_files import WXVERIFY_PACKAGES

# A larger dataset is not loaded for hashing, and counts as changed in every run.
MAX_HASHED_BYTES = 256 * 2**20
NANOSECONDS_PER_SECOND = 10**9
ABSENT_FILE_STATE = "absent"


def generate_unique_token() -> str:
    """Return a random identity for an object that cannot be hashed, so that it always counts as changed."""
    return uuid.uuid4().hex


def get_file_state(path: str) -> str:
    """Return a string that changes whenever the file at `path` changes."""
    try:
        status = os.stat(path)  # noqa: PTH116 (called for every chunk)
    except (FileNotFoundError, NotADirectoryError):
        return ABSENT_FILE_STATE
    # With timestamps in whole seconds, a second write within the same second would be undetectable.
    if (
        not status.st_ctime_ns % NANOSECONDS_PER_SECOND
        and 0 <= (age := time.time_ns() - status.st_ctime_ns) < NANOSECONDS_PER_SECOND
    ):
        time.sleep(1 - age / NANOSECONDS_PER_SECOND)
        return get_file_state(path)
    # Copying can restore the modification time (mtime), but not the status change time (ctime).
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def hash_text(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest())


def compute_digest(*values: Any) -> int:
    """Return a 64-bit digest of scalars, arrays, datasets, dataclasses, models and containers of them.

    Digests are stored, so the encoding is part of the store format, and no name from wxverify's source
    code enters it. A dataclass or named tuple is identified by its field values in order, and a
    pydantic model by its serialized keys and their values. Two classes with equal contents therefore
    have equal digests: where the class matters, pass a constant that identifies it.

    A function, or a dataset larger than MAX_HASHED_BYTES, gets a different digest in every call.

    Raises:
        TypeError: If a value is an instance of a wxverify class of any other kind.
    """
    hasher = hashlib.sha1()
    for content in _iter_bytes(values):
        hasher.update(content)
        hasher.update(b"\0")
    return int.from_bytes(hasher.digest()[:8])


def _is_dataclass_instance(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def _get_type_tag(value: Any) -> str:
    if _is_dataclass_instance(value):
        return "dataclass"
    if isinstance(value, BaseModel):
        return "model"
    return "tuple" if isinstance(value, tuple) else type(value).__name__


def _iter_bytes(value: Any) -> Iterator[Any]:
    yield _get_type_tag(value).encode()
    if value is None or isinstance(value, str | int | float | np.generic | np.dtype | os.PathLike):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray) and value.dtype.kind not in "OT":
        yield f"{value.dtype.str}{value.shape}".encode()
        yield np.ascontiguousarray(value).reshape(-1).view(np.uint8)
    elif isinstance(value, set | frozenset):
        yield repr(sorted(map(compute_digest, value))).encode()
    elif (items := _list_components(value)) is not None:
        yield str(len(items)).encode()
        for item in items:
            yield from _iter_bytes(item)
    elif callable(value) or isinstance(value, xr.Dataset | xr.DataArray):
        yield generate_unique_token().encode()
    elif type(value).__module__.partition(".")[0] in WXVERIFY_PACKAGES:
        # A pickle contains the names of the class and its attributes.
        raise TypeError(f"{type(value).__name__} has no stable digest. Make it a dataclass.")
    else:
        yield pickle.dumps(value)


def _list_components(value: Any) -> list[Any] | None:
    if isinstance(value, xr.Dataset | xr.DataArray):
        return [value.to_dict(data="array")] if value.nbytes <= MAX_HASHED_BYTES else None
    if isinstance(value, np.ndarray):
        return [value.tolist()]
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, BaseModel):
        aliases = {name: field.serialization_alias for name, field in type(value).model_fields.items()}
        return sorted((aliases.get(name) or name, item) for name, item in value)
    if _is_dataclass_instance(value):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    return None
