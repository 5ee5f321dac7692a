"""Hashing of a user's function, so that sums computed by an earlier version of it are not reused."""

import dis
import hashlib
import importlib
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from dask.tokenize import tokenize

from verify.core.source_files import (
    WXVERIFY_PACKAGES,
    find_local_roots,
    hash_file,
    hash_source_files,
    is_library,
)

# An upgrade of these does not outdate the sums of built-in metrics either.
UNVERSIONED_PACKAGES = ("numpy", "scipy", "numba", *WXVERIFY_PACKAGES)


def hash_code(function: Callable[..., Any]) -> str:
    """Hash the source files behind `function`, and the code and values that it reaches in memory.

    Files alone would miss closures, functions typed into a notebook, values that were computed at
    import, and a module that was edited after its import.
    """
    walker = _CodeWalker(str(function.__module__).partition(".")[0])
    lines = [*walker.describe_object(function, ()), *hash_source_files(walker.source_paths, walker.package)]
    return hashlib.sha1("\n".join(lines).encode(errors="surrogatepass")).hexdigest()[:16]


def _iter_code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_code_objects(constant)


class _CodeWalker:
    """Describes a function, and every object reachable from it, as lines of text."""

    def __init__(self, package: str) -> None:
        self.package = package
        # A reference to each object keeps it alive, so that its id stays unique.
        self.visited: dict[tuple[int, tuple[str, ...]], Any] = {}
        self.source_paths: set[Path] = set()

    def _is_library(self, target: Any) -> bool:
        module = inspect.getmodule(target)
        if module is None:
            return False
        file_name = vars(module).get("__file__") or next(iter(vars(module).get("__path__", ())), None)
        is_in_memory = file_name is None and vars(module).get("__spec__") is None
        return not is_in_memory and is_library(module.__name__, file_name, self.package)

    def _add_source(self, namespace: dict[str, Any]) -> None:
        if isinstance(file_name := namespace.get("__file__"), str):
            self.source_paths.add(Path(file_name))

    def _hash_data_files(self, name: str) -> Iterator[str]:
        """Hash the file that a string constant names, relative to the working directory or a source file."""
        for path in dict.fromkeys([Path(name), *(p.parent / name for p in sorted(self.source_paths))]):
            with suppress(OSError, ValueError):
                if path.is_file():
                    yield hash_file(path)

    def describe_object(self, target: Any, names: tuple[str, ...]) -> Iterator[str]:
        """Yield lines that identify `target`. `names` are the attributes that its caller may access."""
        if isinstance(target, str | Path):
            yield repr(target)
            yield from self._hash_data_files(os.fspath(target))
        elif isinstance(target, bytes | int | float | None):
            yield repr(target)
        elif isinstance(target, set | frozenset):
            yield repr(sorted(map(repr, target)))
        elif (id(target), names) in self.visited and not isinstance(target, tuple):
            yield f"reference {self.visited[id(target), names][0]}"
        else:
            # Equal tuples may or may not be one object, and a tuple cannot close a cycle by itself.
            if not isinstance(target, tuple):
                self.visited[id(target), names] = len(self.visited), target
            for component in self._iter_components(target, names):
                yield from self.describe_object(*component) if isinstance(component, tuple) else [component]

    def _iter_components(
        self, target: Any, names: tuple[str, ...]
    ) -> Iterator[str | tuple[Any, tuple[str, ...]]]:
        """Yield lines of text, and (object, attribute names) pairs that remain to be described."""
        if isinstance(target, list | tuple | dict):
            yield f"{type(target).__name__} of {len(target)}"
            yield from ((item, names) for item in (target.items() if isinstance(target, dict) else target))
        elif isinstance(target, partial):
            yield (target.func, target.args, target.keywords), names
        elif isinstance(target, staticmethod | classmethod | property | cached_property) or inspect.ismethod(
            target
        ):
            yield [getattr(target, name, None) for name in ("__func__", "__self__", "fget", "func")], names
        elif hasattr(target, "__wrapped__") and not self._is_library(inspect.unwrap(target)):
            # A compiled, cached or decorated function.
            yield target.__wrapped__, names
            if isinstance(target, FunctionType):
                yield from self._iter_function_components(target)
        elif (
            (callable(target) or isinstance(target, ModuleType))
            and hasattr(target, "__name__")
            and self._is_library(target)
        ):
            yield f"{target.__name__} {_get_package_version(target)}"
            if isinstance(target, FunctionType) and "<locals>" in target.__qualname__:
                yield _get_closure_values(target), names
        elif isinstance(target, FunctionType):
            yield from self._iter_function_components(target)
        elif isinstance(target, ModuleType):
            self._add_source(vars(target))
            yield from ((vars(target)[name], names) for name in names if name in vars(target))
        elif isinstance(target, type):
            self._add_source(getattr(inspect.getmodule(target), "__dict__", {}))
            yield [target.__bases__, type(target)], names
            yield (
                {
                    key: attribute
                    for key, attribute in vars(target).items()
                    if not _is_interpreter_state(key, attribute)
                },
                names,
            )
        elif not self._is_library(type(target)):
            yield (type(target), getattr(target, "__dict__", None), _get_pickled_state(target)), names
        else:
            yield tokenize(target)

    def _iter_function_components(
        self, function: FunctionType
    ) -> Iterator[str | tuple[Any, tuple[str, ...]]]:
        self._add_source(function.__globals__)
        codes = list(_iter_code_objects(function.__code__))
        names = tuple(dict.fromkeys(name for code in codes for name in code.co_names))
        for code in codes:
            yield f"{code.co_code.hex()} {code.co_names}"
            yield [constant for constant in code.co_consts if not isinstance(constant, CodeType)], ()
        global_values = [function.__globals__[name] for name in names if name in function.__globals__]
        imported = [module for code in codes for module in self._import_local_modules(code)]
        defaults = [function.__defaults__, function.__kwdefaults__]
        yield [defaults, vars(function), _get_closure_values(function), global_values, imported], names

    def _import_local_modules(self, code: CodeType) -> Iterator[ModuleType]:
        """Yield the local modules that import statements inside a function will load."""
        for instruction in dis.get_instructions(code):
            if instruction.opname == "IMPORT_NAME" and find_local_roots(instruction.argval, self.package):
                # The function reports a failing import when it runs.
                with suppress(Exception):
                    yield importlib.import_module(instruction.argval)


def _get_closure_values(function: FunctionType) -> list[Any]:
    values = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # an unassigned variable
            values.append(cell.cell_contents)
    return values


def _get_pickled_state(instance: Any) -> Any:
    """Return the state that `__dict__` lacks: slots, and the data of a base class such as an array."""
    try:
        return instance.__reduce_ex__(2)[1:3]
    except Exception:
        return tokenize(instance)


def _get_package_version(value: Any) -> str:
    package = getattr(inspect.getmodule(value), "__name__", "").partition(".")[0]
    if package in UNVERSIONED_PACKAGES or package in sys.stdlib_module_names:
        return ""
    return str(getattr(sys.modules.get(package), "__version__", ""))


def _is_interpreter_state(name: str, value: Any) -> bool:
    """Return whether a class attribute is created by the interpreter, such as `__dict__`."""
    is_special = name.startswith("__") and name.endswith("__")
    is_method = isinstance(value, FunctionType | staticmethod | classmethod)
    return name == "_abc_impl" or inspect.ismemberdescriptor(value) or (is_special and not is_method)
