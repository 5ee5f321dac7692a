"""Pydantic validators for recipe values that can be a single item or a list."""

from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator

T = TypeVar("T")


def as_list(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    return list(value) if isinstance(value, list | tuple | range) else [value]


def deduplicate_items(items: list[T]) -> list[T]:
    return list(dict.fromkeys(items))


# A list, which can also be written as a single item without brackets.
OneOrMany = Annotated[list[T], BeforeValidator(as_list)]
