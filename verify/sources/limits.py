"""Size limits of a source, checked on the declared shape before any array is allocated."""

import math
from collections.abc import Container, Iterable

from verify.core.errors import InputError
from verify.sources.cf.metadata import FileMetadata
from verify.sources.cf.roles import ROLE_OF_NAME, CoordinateRoles
from verify.sources.channels import CHANNEL_DIMS
from verify.sources.scan_request import ScanRequest

MAX_GRID_POINTS = 250_000_000
MAX_CASES = 200_000_000
MAX_MEMBERS = 10_000
MAX_SIZE_BY_ROLE = {"member": MAX_MEMBERS, "level": 10_000, "lead": 1_000_000} | dict.fromkeys(
    ("init", "time", "case"), 20_000_000
)


def check_size(label: str, shape: Iterable[int], noun: str, limit: int) -> None:
    sizes = [int(size) for size in shape]
    if math.prod(sizes) > limit:
        raise InputError(
            f"{label} has {' × '.join(f'{size:,}' for size in sizes)} {noun}, and the limit is {limit:,}. "
            "Check that the file is not corrupt, or save a subset of it."
        )


def check_declared_sizes(
    roles: CoordinateRoles, name: str, label: str, ignored_dims: Container[str] = ()
) -> None:
    """Refuse the variable `name` if its grid or one of its other dimensions exceeds a limit."""
    grid_shape = []
    for dim, size in roles.metadata.variables[name].sizes.items():
        if limit := MAX_SIZE_BY_ROLE.get(roles.get_role(dim) or ""):
            check_size(label, [size], f'steps along "{dim}"', limit)
        elif dim not in ignored_dims and dim.lower() not in CHANNEL_DIMS:
            grid_shape.append(size)
    check_size(label, grid_shape, "grid points", MAX_GRID_POINTS)


def check_metadata_sizes(metadata: FileMetadata, request: ScanRequest, label: str) -> None:
    """Refuse a file in which a requested variable exceeds a limit."""
    if all(math.prod(variable.sizes.values()) <= MAX_MEMBERS for variable in metadata.variables.values()):
        return
    # Inferring roles reads the level coordinate, so its size is checked first.
    for dim, size in {
        dim: size for variable in metadata.variables.values() for dim, size in variable.sizes.items()
    }.items():
        if ROLE_OF_NAME.get(dim.lower()) == "level":
            check_size(label, [size], f'steps along "{dim}"', MAX_GRID_POINTS)
    roles = CoordinateRoles.from_metadata(metadata, request.source.coordinates)
    for name in filter(request.is_requested, roles.list_field_names()):
        check_declared_sizes(roles, name, f'{label}: "{name}"', ignored_dims=request.source.select)
