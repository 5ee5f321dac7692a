"""Access to the keys and values of a GRIB message through ecCodes, with a cache of header keys."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from verify.core.errors import InputError
from verify.sources.formats.grib.framing import split_date

# Not every build of ecCodes is thread-safe.
ECCODES_LOCK = threading.RLock()
DATE_KEYS = ("dataDate", "dataTime", "second")
# These keys can depend on the date, so a cached value is reused only if it is absent or zero.
DERIVED_DATE_KEYS = ("hdate", "indexingDate", "verifyingMonth")
MAX_CACHE_ENTRIES = 2**16
SIGN_BIT = 2**31

# ecCodes takes milliseconds to identify a field, and the runs of an archive differ only in their dates.
# Key values are therefore cached by the hash of the header bytes that determine them.
_key_caches: dict[bytes, dict[str, Any]] = {}


def import_eccodes() -> Any:
    # The ecCodes wheels bundle a PROJ library, which breaks that of pyproj if it is loaded first.
    import pyproj  # noqa: F401

    try:
        import eccodes
    except (ImportError, RuntimeError):
        raise InputError(
            'Reading GRIB needs ecCodes. Install it with  pip install "wxverify[grib]".'
        ) from None
    return eccodes


def _get_key_cache(content: bytes) -> dict[str, Any]:
    key = hashlib.sha1(content).digest()
    return (
        _key_caches.setdefault(key, {}) if len(_key_caches) < MAX_CACHE_ENTRIES else _key_caches.get(key, {})
    )


class GribMessage:
    """A single-field message. ecCodes parses it only on access to a key that is not cached."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    @cached_property
    def _handle(self) -> int:
        return import_eccodes().codes_new_from_message(self._content)

    @cached_property
    def _caches(self) -> list[dict[str, Any]]:
        return [_get_key_cache(part) for part in split_date(self._content)]

    def read_key(self, key: str, value_type: type = int) -> Any:
        """Return the uncached value of `key`, or None if the key is undefined or its value is missing."""
        eccodes = import_eccodes()
        if not eccodes.codes_is_defined(self._handle, key):
            return None
        value = eccodes.codes_get(self._handle, key, value_type)
        return None if value in (eccodes.CODES_MISSING_LONG, eccodes.CODES_MISSING_DOUBLE) else value

    def get_key(self, key: str, value_type: type = int) -> Any:
        """Return the cached value of a key that describes the date, field or grid. Steps are in seconds."""
        date_cache, field_cache = self._caches
        cache = date_cache if key in DATE_KEYS else field_cache
        if key not in cache or (key in DERIVED_DATE_KEYS and cache[key]):
            if key in ("startStep", "endStep"):
                self.set_key("stepUnits", "s")
            cache[key] = self.read_key(key, value_type)
        return cache[key]

    def get_array(self, key: str) -> np.ndarray:
        return import_eccodes().codes_get_double_array(self._handle, key)

    def set_key(self, key: str, value: Any) -> None:
        import_eccodes().codes_set(self._handle, key, value)

    def release_handle(self) -> None:
        if "_handle" in vars(self):
            import_eccodes().codes_release(self._handle)


def get_scaled_value(message: GribMessage, name: str) -> float | None:
    """Return the GRIB 2 number that the keys scaledValueOf`name` and scaleFactorOf`name` encode."""
    value, factor = message.get_key(f"scaledValueOf{name}"), message.get_key(f"scaleFactorOf{name}")
    if value is None:
        return None
    # GRIB has a sign bit, but ecCodes reads a fixed surface as unsigned.
    if value > SIGN_BIT:
        value = SIGN_BIT - value
    return value / 10.0 ** (factor or 0)


@contextmanager
def open_message(content: bytes) -> Iterator[GribMessage]:
    """Yield the message while holding the ecCodes lock, and release its handle afterwards."""
    with ECCODES_LOCK:
        message = GribMessage(content)
        try:
            yield message
        finally:
            message.release_handle()
