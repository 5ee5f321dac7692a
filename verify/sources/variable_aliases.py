"""Detection of one variable under several names, as in an archive that is part GRIB and part netCDF."""

from collections import Counter, defaultdict
from collections.abc import Collection
from itertools import product

from verify.core.variable_names import get_synonyms, is_synonym
from verify.sources.segments import ScanResult


def find_variable_aliases(
    names: list[str], scans: list[ScanResult], requested: Collection[str]
) -> dict[str, str]:
    """Map each name that is a synonym of another, and shares no time with it, to that other name."""
    name_counts = Counter(name.lower() for name in set(names))
    synonyms = {name for name in names if sum(name_counts[other] for other in get_synonyms(name)) > 1}
    times: dict[str, set[tuple[int, int]]] = defaultdict(set)
    for segment in (segment for scan in scans for segment in scan.segments if segment.name in synonyms):
        inits, leads = (segment.coordinates[axis].astype(int).tolist() for axis in ("init", "lead"))
        times[segment.name].update(product(inits, leads))

    primary_names: list[str] = []
    aliases = {}
    for name in sorted(times, key=lambda name: name not in requested):
        primary = next((other for other in primary_names if is_synonym(name, other)), None)
        # Synonyms that both have data for the same time are distinct variables.
        if primary and name not in requested and times[name].isdisjoint(times[primary]):
            aliases[name] = primary
            times[primary] |= times[name]
        else:
            primary_names.append(name)
    return aliases
