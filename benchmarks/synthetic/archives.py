"""Synthetic global archives in Zarr, whose chunks are hard links to a few files."""

import numcodecs
import numpy as np
import zarr

from benchmarks.synthetic.fields import ERROR_SCALES, REGIONS, write_recipe

# Chunks are links to this many different fields: more than a processor's cache holds.
DISTINCT_FIELD_COUNT = 61
CODEC = numcodecs.Blosc("lz4")


def write_archive(directory, *, inits, leads, levels, degrees=0.25, filled=True, seed=0):
    """Write a truth and two systems, and return the recipe's path. `levels` has a count for each variable."""
    lat, lon = np.linspace(90, -90, round(180 / degrees) + 1), np.arange(0, 360, degrees)
    directory.mkdir(parents=True)
    rng, fields = (
        np.random.default_rng(seed),
        [directory / f"field-{n}" for n in range(DISTINCT_FIELD_COUNT if filled else 0)],
    )
    for path in fields:
        noise = rng.standard_normal((len(lat), len(lon)), "f4")
        path.write_bytes(CODEC.encode(noise + 280 * np.cos(np.deg2rad(lat, dtype="f4"))[:, None]))
    hours = "hours since 2020-01-01"
    forecast = {"init": (12 * np.arange(inits), hours), "lead": (6 * np.arange(1, leads + 1), "hours")}
    truth = {"time": (6 * np.arange(2 * inits + leads), hours)}
    level = {"level": (50 * np.arange(1, max(levels) + 1), "hPa")}
    space = {"lat": (lat, "degrees_north"), "lon": (lon, "degrees_east")}

    for name, times in ({"truth": truth} | dict.fromkeys(ERROR_SCALES, forecast)).items():
        store = directory / f"{name}.zarr"
        group = zarr.open_group(store, mode="w", zarr_format=2)
        for dim, (values, units) in (times | level | space).items():
            attributes = {"_ARRAY_DIMENSIONS": [dim], "units": units}
            group.create_array(dim, data=values, attributes=attributes, fill_value=None)
        for number, count in enumerate(levels):
            axes = times | (level if count > 1 else {}) | space
            shape = [len(values) for values, _ in axes.values()]
            group.create_array(
                f"v{number}",
                shape=shape,
                chunks=[1] * (len(shape) - 2) + shape[-2:],
                dtype="f4",
                compressors=CODEC,
                fill_value=np.nan,
                attributes={"_ARRAY_DIMENSIONS": list(axes), "units": "K"},
            )
            for position in np.ndindex(*shape[:-2]) if filled else ():
                chunk = store / f"v{number}" / ".".join(map(str, (*position, 0, 0)))
                chunk.hardlink_to(fields[rng.integers(DISTINCT_FIELD_COUNT)])
        zarr.consolidate_metadata(store)
    return write_recipe(directory, regions=REGIONS)
