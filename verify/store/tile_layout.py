"""File names and array layout of map tiles.

A tile holds the error sums at every grid point for one lead time and one batch of initial times.
"""

# Points are stored in slabs of this size, so that one slab of every batch fits in memory at once.
POINTS_PER_SLAB = 2**15
# The rows of each system: the components Σw, Σwe and Σwe² of `ErrorSums`, with weight w and error e.
TILE_COMPONENTS = ("weight", "signed", "squared")
ROWS_PER_SYSTEM = len(TILE_COMPONENTS)
# A tile of stations also has the array `largest_errors`, with this many rows for each level and system.
LARGEST_ERROR_COUNT = 20
LARGEST_ERROR_COLUMNS = ("level", "system", "init", "point", "observed", "error")


def get_tile_key(variable_key: str) -> str:
    """Return the key under which file names and shard status files list a variable's tiles."""
    return f"map-{variable_key}"


def get_tile_filename(tile_key: str, fingerprint: int) -> str:
    return f"{tile_key}-{fingerprint:016x}.npz"
