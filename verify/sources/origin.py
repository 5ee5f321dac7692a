"""The origin of a dataset, and the errors for an input that is unreadable or changes during a run."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from verify.core.errors import InputError
from verify.core.hashing import generate_unique_token, get_file_state

ZARR_MARKERS = ("zarr.json", ".zgroup", ".zmetadata")


class InputChangedError(InputError):
    """An input file was modified after the run scanned it."""

    def __init__(self, label: str) -> None:
        self.label = label
        super().__init__(
            f"{label}: the file changes while it is being read. Completed sums are saved: "
            "run the same command again once the file is completely written."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return InputChangedError, (self.label,)


@dataclass(frozen=True)
class Origin:
    """The file, store or in-memory dataset that values are read from."""

    label: str  # for messages
    format: Literal["netcdf", "zarr", "grib", "table", "memory"]
    path: str | None = None
    # The state of a local file just before it was scanned. For any other origin, a unique token.
    state_at_scan: str = field(init=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "state_at_scan", get_file_state(str(self.path)) if self.is_file else generate_unique_token()
        )

    @property
    def is_file(self) -> bool:
        return self.format not in ("zarr", "memory") and self.path is not None and "://" not in self.path

    def check_unchanged(self) -> None:
        if self.is_file and get_file_state(str(self.path)) != self.state_at_scan:
            raise InputChangedError(self.label)


def is_zarr(path: Path) -> bool:
    return any((path / marker).exists() for marker in ZARR_MARKERS)


class UnreadableFileError(InputError):
    """A file or store is corrupt, inaccessible or of an unsupported format."""

    def __init__(self, label: str, cause: str) -> None:
        self.label, self.cause = label, cause
        remedy = "If the file is damaged or incomplete, fetch it again or remove it."
        if "://" in label:
            remedy = "A URL must name a Zarr store: check it, and the source's storage_options."
        super().__init__(f"{label}: cannot be read ({cause}). {remedy}")

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return UnreadableFileError, (self.label, self.cause)


def make_unreadable_error(label: str, error: Exception, secrets: tuple[str, ...] = ()) -> UnreadableFileError:
    """Wrap a library's `error`, keeping the first line of its message and redacting `secrets`."""
    if isinstance(error, UnreadableFileError):
        return error
    cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
    if isinstance(error, KeyError):
        cause = f"the file lacks {cause}"
    for secret in secrets:
        cause = cause.replace(secret, "...")
    return UnreadableFileError(label, cause.partition("\n")[0])
