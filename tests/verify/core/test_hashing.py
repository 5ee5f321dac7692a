from collections import namedtuple
from dataclasses import make_dataclass

import numpy as np
import pytest
from pydantic import Field, create_model

from regions.masks import WholeDomain
from verify.core.hashing import compute_digest


def test_digests_of_plain_values_equal_those_of_store_format_1():
    assert compute_digest("t", "truth") == 0x68FFB550BDD8CA41
    assert compute_digest(np.arange(3.0), [1, None], {"a": 0.5}) == 0x5926D544115DBE2


@pytest.mark.parametrize("make_class", [make_dataclass, namedtuple])
def test_renaming_a_class_or_its_fields_keeps_the_digest(make_class):
    original, renamed = make_class("Original", ["a", "b"]), make_class("Renamed", ["c", "d"])
    assert compute_digest(original(1, 2)) == compute_digest(renamed(1, 2))
    assert compute_digest(original(1, 2)) != compute_digest(original(2, 1))


def test_model_digest_depends_only_on_serialized_keys_and_values():
    original = create_model("Original", low=(int, 1), high=(int, 2))
    renamed = create_model("Renamed", upper=(int, Field(2, alias="high")), low=(int, 1))
    other_keys = create_model("Original", low=(int, 1), step=(int, 2))
    assert compute_digest(original()) == compute_digest(renamed())
    assert compute_digest(original()) != compute_digest(original(low=0))
    assert compute_digest(original()) != compute_digest(other_keys())


def test_object_whose_pickle_would_contain_a_wxverify_class_name_is_rejected():
    with pytest.raises(TypeError, match="WholeDomain has no stable digest"):
        compute_digest(WholeDomain())
