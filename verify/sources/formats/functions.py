"""Sources that are a user's function, which returns datasets or reads one file of a custom format."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from verify.core import plugins
from verify.core.errors import InputError
from verify.recipe.sources import as_dataset
from verify.sources.cf.metadata import FileMetadata
from verify.sources.layout import scan_dataset, scan_metadata
from verify.sources.origin import Origin
from verify.sources.scan_request import ScanRequest
from verify.sources.segments import ScanResult
from verify.sources.stored_arrays import IndexSelection, XarrayArray

SourceFunction = str | Callable[..., Any]


class SourceFunctionError(InputError):
    """A source's function raised an exception, or did not return xarray objects."""

    def __init__(self, label: str, cause: str) -> None:
        self.label, self.cause = label, cause
        super().__init__(f"{label}: {cause}. Correct the source's function.")

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return SourceFunctionError, (self.label, self.cause)


def _call_function(function: SourceFunction, label: str, *arguments: str) -> list[xr.Dataset]:
    callback = plugins.load_reference(function) if isinstance(function, str) else function
    try:
        result = callback(*arguments)
        is_iterable = isinstance(result, Iterable) and not isinstance(result, xr.Dataset | xr.DataArray)
        items = list(result) if is_iterable else [result]
    except Exception as error:
        raise SourceFunctionError(label, f"the function failed ({type(error).__name__}: {error})") from error
    if not items or not all(isinstance(item, xr.Dataset | xr.DataArray) for item in items):
        raise SourceFunctionError(
            label, f"the function returned {type(result).__name__}, not an xarray Dataset"
        )
    return [as_dataset(item) for item in items]


@dataclass(frozen=True, eq=False)
class FunctionArray:
    """Calls the function again for each read, so that an archive is never in memory as a whole."""

    function: SourceFunction
    path: str
    dataset_index: int  # the index among the datasets that the function returns
    name: str
    dims: tuple[str, ...]
    sizes: tuple[int, ...]
    is_fork_safe = False

    def get_chunk_size(self, dim: str) -> int:
        return self.sizes[self.dims.index(dim)]

    def read(self, selection: IndexSelection) -> np.ndarray:
        dataset = _call_function(self.function, self.path, self.path)[self.dataset_index]
        return XarrayArray(dataset.variables[self.name]).read(selection)


def scan_function(request: ScanRequest) -> Iterator[ScanResult]:
    origin = Origin(f'the function of "{request.name}"', "memory")
    for dataset in _call_function(request.source.function, origin.label):
        yield scan_dataset(dataset, origin, request)


def scan_with_function(path: str, request: ScanRequest) -> Iterator[ScanResult]:
    function = request.source.function
    for dataset_index, dataset in enumerate(_call_function(function, path, path)):
        metadata = FileMetadata.from_dataset(dataset)
        arrays = {
            name: FunctionArray(
                function, path, dataset_index, name, variable.dims, tuple(variable.sizes.values())
            )
            for name, variable in metadata.variables.items()
        }
        yield scan_metadata(
            replace(metadata, open_array=arrays.__getitem__), Origin(path, "memory", path), request
        )
