"""The `derived` key: variables that a user's function computes from other variables of each source."""

import inspect
import re
from typing import Any

from pydantic import Field, ValidationInfo, field_serializer, field_validator

from verify.core import plugins
from verify.core.errors import InputError
from verify.metrics.custom import CustomFunction
from verify.recipe.base import ConfigModel, get_recipe_directory


def split_input_name(text: str) -> tuple[str, float | None]:
    """Return the variable and the pressure level in hPa of an input such as "t at 850", or "t"."""
    match = re.fullmatch(r"(.+?) +at +(\d+(?:\.\d+)?) *(?:hPa)?", text)
    return (match[1], float(match[2])) if match else (text, None)


class DerivedVariableConfig(ConfigModel):
    function: Any = Field(description="file.py:function or module:function, with one array for each input.")
    inputs: dict[str, str] = Field(
        min_length=1, description="The units in which the function takes each variable, in argument order."
    )
    units: str = Field(description="The units of the function's result.")

    @field_validator("function")
    @classmethod
    def _resolve_function(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, str) and plugins.is_reference(value):
            return plugins.resolve_reference(value, get_recipe_directory(info))
        if not isinstance(value, str) and not inspect.isfunction(value):
            raise ValueError("write  file.py:function  or  module:function, or pass a Python function.")
        return value

    @field_serializer("function")
    def _serialize_function(self, function: Any) -> str:
        return function if isinstance(function, str) else function.__name__

    def load_function(self, variable: str) -> CustomFunction:
        """Import the function. Only pairing calls this, so scoring stored sums runs no user code."""
        from verify.core.code_hashing import hash_code

        function = plugins.load_reference(self.function) if isinstance(self.function, str) else self.function
        if not inspect.isfunction(function):
            raise InputError(
                f"derived: {variable}: {self.function} is not a Python function. Wrap it in one."
            )
        return CustomFunction(function, hash_code(function))
