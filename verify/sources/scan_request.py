"""The request that the reader of every format receives."""

from dataclasses import dataclass
from functools import cached_property

from verify.core.level_names import parse_level_name
from verify.core.variable_names import get_alias_groups
from verify.recipe.sources import SourceConfig


@dataclass(frozen=True)
class ScanRequest:
    """The source to scan and the variables that are needed from it."""

    name: str  # the source's name in the recipe
    source: SourceConfig
    variables: list[str] | None  # variables as the recipe names them; None for all
    is_truth: bool

    def is_requested(self, stored_name: str) -> bool:
        """Return whether `stored_name` is a requested variable or may be a synonym of one."""
        if self.variables is None:
            return True
        if stored_name in self.source.rename:
            return self.source.rename[stored_name] in self.variables
        return stored_name.lower() in self._related_names

    @cached_property
    def _related_names(self) -> set[str]:
        names = self.variables or []
        with_levels = [parts.variable for name in names if (parts := parse_level_name(name))]
        return {
            alias for name in (*names, *with_levels) for group in get_alias_groups(name) for alias in group
        }
