"""Loading of a validated `Recipe` from a YAML file or from Python keyword arguments."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from verify.core.credentials import register_credentials
from verify.core.errors import InputError
from verify.recipe.base import format_validation_error
from verify.recipe.metrics import MAX_LIST_LENGTH, PLURAL_SETTINGS, describe_list_limit
from verify.recipe.schema import Recipe

logger = logging.getLogger(__name__)

MAX_BYTES = 2_000_000
MAX_DEPTH = 20
MAX_ITEMS = 200_000


class RecipeLoader(yaml.SafeLoader):
    """A YAML loader that rejects duplicate keys and leaves numbers and dates as text for the schema.

    YAML's implicit typing would turn a station 010 into 8, a system 1.10 into 1.1 and a country NO into
    false.
    """

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen_keys = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen_keys:
                    problem = f'the key "{key.value}" is given twice. Keep one'
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen_keys.add(key.value)
        return super().construct_mapping(node, deep)


RecipeLoader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"^(?:~|null|)$"), ["~", "n", ""])
RecipeLoader.add_implicit_resolver(
    "tag:yaml.org,2002:bool", re.compile(r"^(?:[Tt]rue|[Ff]alse)$"), list("tTfF")
)
RecipeLoader.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile(r"^<<$"), ["<"])


def _check_size(content: bytes) -> None:
    """Enforce the size limits on the document as if its aliases were expanded, without expanding them."""
    item_count, anchor_sizes = 0, {}
    open_collections: list[tuple[str | None, int]] = []
    previous_text, list_key, list_length = None, None, 0
    for event in yaml.parse(content, RecipeLoader):
        # Parsing is slow, so an overlong list of thresholds or windows is rejected before its end.
        if isinstance(event, yaml.ScalarEvent):
            previous_text, list_length = event.value, list_length + 1
            if list_key and list_length > MAX_LIST_LENGTH:
                problem = describe_list_limit(list_key).removesuffix(".")
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
        else:
            is_limited = (
                isinstance(event, yaml.SequenceStartEvent) and previous_text in PLURAL_SETTINGS.values()
            )
            previous_text, list_key, list_length = None, previous_text if is_limited else None, 0
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, item_count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start_count = open_collections.pop()
            anchor_sizes[anchor] = item_count - start_count
        item_count += anchor_sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(open_collections) > MAX_DEPTH or item_count > MAX_ITEMS:
            problem = (
                f"a recipe may nest {MAX_DEPTH} deep and contain {MAX_ITEMS:,} items. Use patterns "
                "for many files"
            )
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)  # type: ignore[arg-type]


def load_recipe(path: Path) -> Recipe:
    """Read and validate a YAML recipe.

    Args:
        path: The recipe file. Relative paths in it are resolved against its directory.

    Raises:
        InputError: The file is unreadable, exceeds a size limit, or is not a valid recipe.
    """
    return make_recipe(read_recipe_config(path), path.absolute().parent, f"{path}: ")


def read_recipe_config(path: Path) -> dict[str, Any]:
    """Return the keys and values of a YAML recipe, without validating them."""
    logger.info("Loading the recipe %s", path)
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: the recipe cannot be read ({error.strerror}). Check the path.") from None
    if len(content) > MAX_BYTES:
        raise InputError(
            f"{path}: the file exceeds the limit of {MAX_BYTES // 10**6} MB for a recipe. Check that it is "
            "not a data file."
        )
    try:
        _check_size(content)
        config = yaml.load(content, RecipeLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        advice = " Indent with spaces, and put quotes around text that starts with * or contains a colon."
        advice = advice if error.context else ""
        if "\N{NO-BREAK SPACE}".encode() in content:
            advice = " The file contains no-break spaces (U+00A0). Replace them with plain spaces."
        raise InputError(f"{path}{line}: {error.problem}.{advice}") from None
    except yaml.YAMLError as error:
        raise InputError(
            f"{path}: not a text file ({str(error).splitlines()[0]}). Save it as UTF-8."
        ) from None
    if not isinstance(config, dict):
        raise InputError(f"{path}: a recipe is a mapping with at least the keys truth and forecasts.")
    return config


def make_recipe(config: Mapping[str, Any], directory: Path, prefix: str = "") -> Recipe:
    """Validate a mapping of recipe keys.

    Args:
        config: The keys and values, as in a YAML recipe.
        directory: The base directory of relative paths and code references.
        prefix: Text that precedes an error message, such as the recipe's path.

    Raises:
        InputError: A key is unknown, missing or has an invalid value.
    """
    register_credentials(config)
    try:
        return Recipe.model_validate(config, context={"directory": directory})
    except ValidationError as error:
        raise InputError(prefix + format_validation_error(error)) from None
