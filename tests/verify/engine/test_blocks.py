import pytest
from builders import compute_score_table, make_archive

from verify.sources.formats.zarrs_array import ZarrsArray


@pytest.mark.parametrize(("memory", "reads"), [(None, 1), (1, 8)])
def test_chunks_along_time_are_read_once_if_the_memory_allows(tmp_path, monkeypatch, memory, reads):
    truth, forecasts = make_archive(inits=8, leads=1, members=1)
    forecasts["new"].sel(level=500).to_zarr(tmp_path / "f", encoding={"t": {"chunks": (8, 1, 1, 4, 4)}})
    dimension_counts, read = [], ZarrsArray.read
    monkeypatch.setattr("verify.engine.resources.BLOCK_MEMORY", 1)
    monkeypatch.setattr(
        ZarrsArray,
        "read",
        lambda array, indices: dimension_counts.append(len(array.dims)) or read(array, indices),
    )
    compute_score_table(truth.sel(level=500), tmp_path / "f", ["rmse"], workers=1, memory=memory)
    assert dimension_counts.count(5) == reads
