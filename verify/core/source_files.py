"""Discovery and hashing of the source files of user code, including the local modules that it imports."""

import ast
import hashlib
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path

LIBRARY_DIRECTORIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
# These count as libraries wherever they are installed. Fingerprints include their version instead.
WXVERIFY_PACKAGES = ("verify", "regions", "scorecards")


def is_library(module_name: str, file_name: str | None, user_package: str) -> bool:
    """Return whether a module is installed or built in. `user_package`, the metric's package, never is."""
    package = module_name.partition(".")[0]
    if package in (user_package, "__main__"):
        return False
    return package in WXVERIFY_PACKAGES or file_name is None or file_name.startswith(LIBRARY_DIRECTORIES)


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha1").hexdigest()


def hash_source_files(paths: Iterable[Path], user_package: str) -> list[str]:
    """Return the sorted hashes of `paths` and of all that they import, libraries excepted."""
    hashes: dict[Path, str] = {}
    pending = list(paths)
    while pending:
        if (path := pending.pop().absolute()) not in hashes and path.is_file():
            hashes[path] = hash_file(path)
            pending += _find_imported_files(path, user_package)
    return sorted(hashes.values())


def find_local_roots(module_name: str, user_package: str) -> list[Path]:
    """Return the directories that hold the top-level package of a local module, without importing it."""
    package = module_name.partition(".")[0]
    try:
        spec = find_spec(package)
    except (ImportError, ValueError):
        return []
    if spec is None or package in sys.builtin_module_names:
        return []
    locations = spec.submodule_search_locations or ([spec.origin or ""] if spec.has_location else [])
    return [Path(name).parent for name in locations if not is_library(package, name, user_package)]


def _find_imported_files(path: Path, user_package: str) -> Iterator[Path]:
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):
        return  # an extension module
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        prefix, level = (node.module, node.level) if isinstance(node, ast.ImportFrom) else (None, 0)
        for alias in node.names:
            name = f"{prefix}.{alias.name}" if prefix else alias.name
            for directory in (
                path.parents[level - 1 : level] if level else find_local_roots(name, user_package)
            ):
                for part in name.split("."):
                    yield from (directory / f"{part}.py", directory / part / "__init__.py")
                    directory /= part
