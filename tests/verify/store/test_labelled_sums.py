import shutil

import numpy as np
import pytest
from batches import ROOT
from builders import make_archive

import verify
from verify.recipe.loading import make_recipe


def write_sums(directory, **config):
    verify.run_shard(make_recipe(config, directory), directory, "1/1", workers=1)


def test_a_released_store_opens_lazily_and_is_only_read(tmp_path):
    directory = shutil.copytree(ROOT / "tests/stores/format-1", tmp_path / "out")
    paths = set(directory.rglob("*"))
    errors = verify.open_sums(directory)["t"]["Errors()"]
    assert errors.signed.chunks
    assert errors.signed.dims == ("system", "init", "lead", "region")
    assert errors.init.values[0] == np.datetime64("2020-01-01")
    assert errors.lead.values[0] == np.timedelta64(1, "D")
    # On day n of 12, "old" is n / 5 too warm.
    bias = (errors.signed / errors.weight).sel(system="old").squeeze()
    np.testing.assert_allclose(bias, np.arange(1, 13) / 5)
    assert set(directory.rglob("*")) == paths


def test_a_dimension_that_depends_on_the_system_is_padded_with_nan(tmp_path):
    truth, forecasts = make_archive(members=3)
    forecasts["old"] = forecasts["old"].isel(member=[0, 1])
    write_sums(tmp_path, truth=truth, forecasts=forecasts, metrics=["rank_histogram"])
    (ranks,) = (sums.ranks for sums in verify.open_sums(tmp_path)["t"].values() if "ranks" in sums)
    assert ranks.dims == ("system", "init", "lead", "level", "region", "rank")
    assert ranks.level.values.tolist() == [500, 850]
    assert ranks.isnull().any(ranks.dims[1:-1]).values.tolist() == [[False] * 4, [False] * 3 + [True]]


def test_one_of_several_truths_must_be_selected(tmp_path):
    truth, forecasts = make_archive(members=1)
    warmer = truth.copy(data={"t": truth.t.values + 2})
    write_sums(tmp_path, truths={"first": truth, "warmer": warmer}, forecasts=forecasts, metrics=["bias"])
    with pytest.raises(verify.InputError, match=r"Valid values: 'first'.*'warmer'"):
        verify.open_sums(tmp_path)
    first, second = (verify.open_sums(tmp_path, truth=name)["t"]["Errors()"] for name in ("first", "warmer"))
    np.testing.assert_allclose((first.signed - second.signed) / first.weight, 2, atol=1e-4)
