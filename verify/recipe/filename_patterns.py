"""Filename patterns that encode coordinates, such as fc_{init:%Y%m%d%H}_f{lead:h}.nc."""

import re
from functools import lru_cache

from verify.core.errors import suggest_alternative
from verify.recipe.durations import get_unit_seconds

ROLES = ("init", "time", "lead", "member", "level")
DIRECTIVE_PATTERNS = {"%Y": r"\d{4}", "%j": r"\d{3}", "%b": "[A-Za-z]{3}"} | dict.fromkeys(
    ("%y", "%m", "%d", "%H", "%M", "%S"), r"\d\d"
)
# Each wildcard multiplies the backtracking time for a filename that does not match.
MAX_WILDCARDS = 4


@lru_cache(maxsize=32)
def compile_pattern(text: str) -> tuple[re.Pattern[str], list[tuple[str, str]]]:
    """Return a regular expression for the end of a path, and each group's role and directive or unit."""
    if len(re.findall(r"\*|\{member", text)) > MAX_WILDCARDS:
        raise ValueError(
            f"a pattern may contain * and {{member}} at most {MAX_WILDCARDS} times in total. Replace some "
            "with literal text."
        )
    expression, groups = "", []
    for token in re.split(r"(\{[^{}]*\}|\*)", text):
        if not token.startswith("{"):
            expression += "[^/]*?" if token == "*" else re.escape(token)
            continue
        role, _, format_spec = token.strip("{}").partition(":")
        if role in ("init", "time"):
            parts = re.split("(%.)", format_spec)
            if not format_spec or not set(parts[1::2]) <= set(DIRECTIVE_PATTERNS):
                raise ValueError(
                    f"{token} needs a format from {' '.join(DIRECTIVE_PATTERNS)}, like {{{role}:%Y%m%d%H}}."
                )
            expression += "".join(
                f"({DIRECTIVE_PATTERNS[part]})" if part in DIRECTIVE_PATTERNS else re.escape(part)
                for part in parts
            )
            groups += [(role, directive) for directive in parts[1::2]]
        elif role == "lead" and format_spec != "mo" and not get_unit_seconds(format_spec):
            raise ValueError(f"{token} needs a unit, like {{lead:h}}, {{lead:min}} or {{lead:mo}}.")
        elif role in ROLES:
            expression += "([^/]+?)" if role == "member" else r"(\d+)"
            groups.append((role, format_spec if role == "lead" else ""))
        else:
            raise ValueError(f"unknown placeholder {token}. {suggest_alternative(role, ROLES)}")
    for role in ("init", "time"):
        directives = {format_spec for group_role, format_spec in groups if group_role == role}
        if directives and not directives & {"%Y", "%y"}:
            raise ValueError(f"{{{role}}} needs a year, as %Y. The pattern may include parent directories.")
    return re.compile(f"(?:^|/){expression}$"), groups
