"""Records that two paths of a source hold the same system or truth, so that their sums may be combined."""

import json
from collections.abc import Iterable
from pathlib import Path

from verify.core.atomic_io import write_atomically
from verify.core.errors import InputError
from verify.core.hashing import compute_digest


def write_source_link(sums_directory: Path, name: str, paths: Iterable[str]) -> None:
    """Declare that all `paths`, which are values of `VariableDefinition.sources`, are the source `name`."""
    if len(distinct := sorted(set(paths))) > 1:
        with write_atomically(sums_directory / f"link-{compute_digest(name, distinct):016x}.json") as file:
            file.write_text(json.dumps({"source": name, "paths": distinct}), "utf-8")


class SourceLinks:
    """The transitive closure of a store's links."""

    def __init__(self, sums_directory: Path) -> None:
        self._groups: dict[tuple[str, str], set[str]] = {}
        for path in sums_directory.glob("link-*.json"):
            try:
                link = json.loads(path.read_bytes())
                name, paths = link["source"], link["paths"]
            except (ValueError, KeyError, TypeError):
                raise InputError(f"{path} is damaged. Restore or remove the file.") from None
            group = set().union(*(self._groups.get((name, text), {text}) for text in paths))
            self._groups |= {(name, text): group for text in group}

    def is_same_source(self, name: str, first: str | None, second: str | None) -> bool:
        """Return whether two paths are equal or linked. None, for appended sums, matches any path."""
        return first is None or second is None or second in self._groups.get((name, first), {first})
