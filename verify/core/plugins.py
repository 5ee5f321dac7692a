"""Loading of user code that a recipe references or an installed package registers.

A reference has the form "package.module:function" or "file.py:function". A recipe runs no other code.
"""

import hashlib
import importlib
import re
import sys
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from verify.core.errors import InputError, suggest_alternative

REFERENCE_PATTERN = re.compile(r"(?P<location>.+\.py|[^\W\d]\w*(?:\.\w+)*):(?P<name>[^\W\d]\w*)")
# The prefix of the names of modules that are loaded from a file path.
FILE_MODULE_PREFIX = "wxverify_plugin_"


def is_reference(text: str) -> bool:
    """Return whether `text` has the form "package.module:function" or "file.py:function"."""
    return REFERENCE_PATTERN.fullmatch(text) is not None


def resolve_reference(reference: str, recipe_directory: Path) -> str:
    """Make a file reference absolute. A module in `recipe_directory` is treated as a file."""
    location, _, name = reference.rpartition(":")
    if location.endswith(".py"):
        return f"{recipe_directory / Path(location).expanduser()}:{name}"
    local_file = recipe_directory / f"{location}.py"
    return f"{local_file}:{name}" if local_file.is_file() else reference


def load_reference(reference: str) -> Any:
    """Import and return the object that `reference` names.

    Send workers the reference, not the object, because functions loaded from a file cannot be pickled.
    """
    if not is_reference(reference):
        raise InputError(
            f'"{reference}" is not a code reference. Write  file.py:function  or  module:function.'
        )
    location, _, name = reference.rpartition(":")
    if location.endswith(".py") and not Path(location).is_file():
        raise InputError(f"{location}: no such file. Relative paths start at the recipe's directory.")
    try:
        module = (
            _execute_file(Path(location)) if location.endswith(".py") else importlib.import_module(location)
        )
    except Exception as error:
        raise InputError(
            f"{location} cannot be loaded ({type(error).__name__}: {error}). "
            "Fix the error, or install the missing package."
        ) from error
    if not hasattr(module, name):
        public_names = [attribute for attribute in vars(module) if not attribute.startswith("_")]
        raise InputError(f'{location} defines no "{name}". {suggest_alternative(name, public_names)}')
    return getattr(module, name)


def _execute_file(path: Path) -> ModuleType:
    """Execute a file as a module, once for each content and without creating __pycache__."""
    source = path.read_bytes()
    name = f"{FILE_MODULE_PREFIX}{hashlib.sha1(bytes(path) + source).hexdigest()[:16]}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def list_entry_points(group: str) -> dict[str, str]:
    """Return the references that installed packages register in an entry-point group, by name."""
    return {
        entry_point.name: f"{entry_point.module}:{entry_point.attr}"
        for entry_point in metadata.entry_points(group=group)
    }
