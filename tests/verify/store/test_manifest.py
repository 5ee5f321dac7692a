"""The manifest's keys are part of the store format, so renaming a Python attribute must not change them."""

import json

import pytest
from batches import ROOT

from verify.store.manifest import MANIFEST_FILENAME, Manifest

EXPECTED_KEYS = [
    "format recipe variables plan shards bytes started stored_systems",
    "name key units grid inits leads lead_unit levels regions takes_part statistics notes truth own_analyses "
    "blends window maps domain_gaps inventory rejections definition",
    "settings content regions statistics systems sources",
    "leads levels sections grid",
    "values units",
    "kind variable text code fields",
    "parts values starts leads levels",
    "inits leads levels truth truth_span systems",
    "source variable units reason detail stations times levels values",
]


@pytest.mark.parametrize("mode", ["validation", "serialization"])
def test_the_keys_of_every_nested_object_are_fixed(mode):
    schema = Manifest.model_json_schema(mode=mode)
    actual = {frozenset(model["properties"]) for model in (schema, *schema["$defs"].values())}
    assert actual == {frozenset(keys.split()) for keys in EXPECTED_KEYS}


def test_a_released_manifest_is_rewritten_with_its_keys_and_values(tmp_path):
    released = ROOT / "tests/stores/format-1/sums"
    Manifest.read(released).write(tmp_path)
    actual, expected = (json.loads((path / MANIFEST_FILENAME).read_bytes()) for path in (tmp_path, released))
    (actual_variable,), (expected_variable,) = actual.pop("variables"), expected.pop("variables")
    assert actual == expected | {"started": 0, "stored_systems": []}
    assert {key: actual_variable[key] for key in expected_variable} == expected_variable
