"""The pictures of a saved case's objects and of its ensembles' exceedance probabilities."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import xarray as xr

from scorecards.sections import Picture

if TYPE_CHECKING:
    from scorecards.plots.map_view import MapView


def build_overlay_pictures(
    fields: xr.DataArray, map_view: "MapView", name: str, title: str
) -> Iterator[Picture]:
    """Yield a picture for each overlay that `fields` (lead_position, source, point) has as a coordinate."""
    from scorecards.plots.object_maps import plot_exceedance_probability, plot_objects

    data = fields.swap_dims(lead_position="lead").reset_coords()
    forecasts = data.isel(source=slice(1, None))
    if "observed_objects" in data and forecasts.sizes["source"]:
        subject = data["observed_objects"].attrs["long_name"]
        is_valid = (
            forecasts["scored"]
            & forecasts["fields"].notnull()
            & data["fields"][:, 0].notnull().drop_vars("source")
        )
        objects = forecasts[["observed_objects", "forecast_objects"]].where(is_valid)
        objects = objects.assign_coords(source=forecasts["heading"].to_numpy())
        caption = f"{subject}. One near a gap or an edge is not scored, because its partner could be hidden."
        yield Picture(
            f"{name} objects", caption, plot_objects(objects, f"{subject}: {title}", map_view=map_view)
        )
    if "probability" in data:
        is_ensemble = forecasts["probability"].notnull().any(["lead", "point"]).to_numpy()
        if is_ensemble.any():
            subject = data["probability"].attrs["long_name"]
            event = forecasts[["probability"]].isel(source=is_ensemble)
            event["observed_event"] = data["probability"].isel(source=0, drop=True) == 1
            caption = f"{subject}, as the fraction of the members. The outline is the observed event."
            figure = plot_exceedance_probability(event, f"{subject}: {title}", map_view=map_view)
            yield Picture(f"{name} probability", caption, figure)
