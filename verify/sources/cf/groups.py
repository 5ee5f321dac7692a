"""Groups in netCDF-4 files and Zarr stores, with the scoping rules of CF section 2.7."""

import posixpath
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from verify.sources.cf.metadata import FileMetadata, VariableMetadata

REFERENCE_ATTRIBUTES = ("coordinates", "bounds", "grid_mapping", "cell_measures")


def combine_groups(groups: dict[str, FileMetadata]) -> FileMetadata:
    """Return the root's metadata with the other groups attached, given a mapping by absolute group path."""
    if len(groups) == 1:
        return groups["/"]
    name_counts = Counter(name for metadata in groups.values() for name in _list_data_variables(metadata))
    root, *others = (_build_scope(path, groups, name_counts) for path in sorted(groups))
    return replace(root, groups=tuple(others))


def _list_data_variables(metadata: FileMetadata) -> list[str]:
    # Qualifying a one-dimensional variable would hide the role that its name implies.
    referenced = {
        reference for variable in metadata.variables.values() for reference in _list_references(variable)
    }
    return [
        name
        for name, variable in metadata.variables.items()
        if len(variable.dims) > 1 and name not in metadata.coordinates | referenced
    ]


def _list_references(variable: VariableMetadata) -> list[str]:
    return [
        reference for key in REFERENCE_ATTRIBUTES for reference in variable.get_text_attribute(key).split()
    ]


def _build_scope(path: str, groups: dict[str, FileMetadata], name_counts: Counter[str]) -> FileMetadata:
    """Return the metadata of the group `path`, extended by the variables in its scope from other groups."""
    metadata = groups[path]
    sizes = {dim: size for variable in metadata.variables.values() for dim, size in variable.sizes.items()}
    references = [
        reference for variable in metadata.variables.values() for reference in _list_references(variable)
    ]
    names = {posixpath.basename(reference) for reference in references}
    ancestors = [groups[str(parent)] for parent in PurePosixPath(path).parents]
    visible: dict[str, VariableMetadata] = {}
    # In ascending precedence: lateral search, ancestors from the root down, explicit paths.
    for other in groups.values():
        visible |= {
            name: variable for name, variable in other.variables.items() if name in sizes or name in names
        }
    attrs: dict[str, Any] = {}
    for ancestor in reversed(ancestors):
        visible |= ancestor.variables
        attrs |= ancestor.attrs
    for reference in references:
        group, name = posixpath.split(posixpath.normpath(posixpath.join(path, reference)))
        if "/" in reference and group in groups and name in groups[group].variables:
            visible[name] = groups[group].variables[name]
    variables = {
        name: variable
        for name, variable in visible.items()
        if name not in metadata.variables
        and all(sizes.get(dim, size) == size for dim, size in variable.sizes.items())
    }
    inherited = frozenset(variables)
    duplicates = {name for name in _list_data_variables(metadata) if name_counts[name] > 1}
    local_names = {}
    for name, variable in metadata.variables.items():
        key = posixpath.join(path, name).lstrip("/") if name in duplicates else name
        unqualified = {
            attribute: " ".join(map(posixpath.basename, variable.get_text_attribute(attribute).split()))
            for attribute in REFERENCE_ATTRIBUTES
            if "/" in variable.get_text_attribute(attribute)
        }
        variables[key], local_names[key] = replace(variable, attrs=variable.attrs | unqualified), name
    coordinates = metadata.coordinates.union(names, sizes, *(ancestor.coordinates for ancestor in ancestors))
    return FileMetadata(
        variables,
        attrs | metadata.attrs,
        coordinates,
        partial(call_with_local_name, metadata.open_array, local_names),
        partial(call_with_local_name, metadata.chunk_files, local_names) if metadata.chunk_files else None,
        inherited=inherited,
    )


def call_with_local_name(function: Any, local_names: dict[str, str], key: str) -> Any:
    return function(local_names[key])
