"""One dataset, saved in many layouts and formats, gives the scores that NumPy gives."""

import functools

import numpy as np
import pytest
import xarray as xr
from builders import compute_score_table, make_archive
from grib_files import make_messages
from hypothesis import given, settings
from hypothesis import strategies as st

NAMES = [
    {},
    {
        "init": "time",
        "lead": "prediction_timedelta",
        "member": "number",
        "lat": "latitude",
        "t": "temperature",
    },
    {"init": "forecast_reference_time", "lead": "forecast_period", "member": "realization", "t": "ta"},
    {"init": "init_time", "lead": "step", "level": "isobaricInhPa", "lon": "longitude", "t": "T"},
]
# In quarters of a degree, which every packing here represents exactly.
TRUTH, FORECASTS = make_archive(inits=2, leads=2, members=2)
TRUTH, FORECAST = (
    data.assign(t=data.t.copy(data=np.round(data.t * 4) / 4)) for data in (TRUTH, FORECASTS["new"])
)


@functools.cache
def compute_expected_scores():
    observed = TRUTH.t.sel(time=FORECAST.init + FORECAST.lead).astype(float)
    edges = np.sin(np.deg2rad([-90, -75, -45, -15, 15, 45, 75, 90]))
    weights = xr.DataArray(np.diff(edges), dims="lat")
    members = FORECAST.t.astype(float)
    rmse = np.sqrt(((members.mean("member") - observed) ** 2).weighted(weights).mean(["init", "lat", "lon"]))
    crps = abs(members - observed).mean("member") - abs(members.diff("member").squeeze(drop=True)) / 2
    return {"rmse": rmse, "crps": crps.weighted(weights).mean(["init", "lat", "lon"])}


def randomize_layout(part, draw):
    """Apply layout changes that may differ between the files of one source."""
    if draw(st.booleans()):
        part = part.isel(lat=slice(None, None, -1))
    if draw(st.booleans()):
        part = part.assign_coords(lon=(part.lon + 180) % 360 - 180).sortby("lon")
    return part.transpose(*draw(st.permutations(part.t.dims)))


def write_dataset(part, path, file_format, names, draw):
    if file_format.startswith("grib"):
        path.write_bytes(b"".join(draw(st.permutations(list(make_messages(part.t, int(file_format[-1])))))))
        return
    if draw(st.booleans()):
        part = part.assign(t=(part.t * 1000).assign_attrs(units="mK"))
    elif draw(st.booleans()):
        part.t.encoding = {"dtype": "int16", "scale_factor": 0.25, "add_offset": 250.0, "_FillValue": -999}
    if draw(st.booleans()):
        part = part.assign_coords(level=(part.level * 100).assign_attrs(units="Pa"))
    if "lead" in part.coords and draw(st.booleans()):
        part = part.assign_coords(valid_time=part.init + part.lead)
        part = part.drop_vars("lead") if draw(st.booleans()) and names.get("init") != "time" else part
    part = part.rename({old: new for old, new in names.items() if old in part.variables})
    if file_format.startswith("zarr"):
        part.to_zarr(path, zarr_format=int(file_format[-1]))
    else:
        part.to_netcdf(path, format=file_format)


@pytest.mark.slow
@settings(max_examples=25)
@given(st.data())
def test_any_layout_gives_the_same_scores(tmp_path_factory, data):
    draw, directory = data.draw, tmp_path_factory.mktemp("layout")
    for name, dataset in (("truth", TRUTH), ("model", FORECAST)):
        (directory / name).mkdir()
        file_format = draw(st.sampled_from(["NETCDF4", "NETCDF3_64BIT", "zarr2", "zarr3", "grib1", "grib2"]))
        names = draw(st.sampled_from(NAMES)) if name == "model" else {}
        dim = draw(st.sampled_from([None, *dataset.t.dims[:-2]]))
        steps = range(dataset.sizes[dim]) if dim else [0]
        for step in steps:
            part = dataset.isel({dim: draw(st.sampled_from([step, [step]]))}) if dim else dataset
            write_dataset(
                randomize_layout(part.copy(deep=True), draw),
                directory / name / f"{9 - step}",
                file_format,
                names,
                draw,
            )
    scores = compute_score_table(directory / "truth", directory / "model", ["rmse", "crps"], units={"t": "K"})
    assert len(scores) == 8
    for row in scores.itertuples():
        expected_score = compute_expected_scores()[row.metric].sel(
            level=row.level, lead=np.timedelta64(int(row.lead_hours), "h")
        )
        assert row.value == pytest.approx(expected_score.item(), rel=1e-5)
