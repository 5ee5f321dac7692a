"""The exception of the `regions` package."""


class RegionError(ValueError):
    """A region or a grid's geolocation is invalid. The message names the cause and the remedy."""
