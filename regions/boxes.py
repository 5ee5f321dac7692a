"""Latitude-longitude boxes, and the standard verification regions of operational centres."""

from dataclasses import dataclass

import numpy as np

from regions.grids import DEGREE_TOLERANCE

GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True)
class Box:
    """A box with inclusive bounds in degrees. It contains a grid cell if it contains the cell's centre."""

    south: float
    north: float
    west: float = 0
    east: float = 360

    @property
    def width(self) -> float:
        return self.east - self.west if self.east >= self.west else (self.east - self.west) % 360

    def contains_points(self, lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
        return self.contains_latitude(lat) & self.contains_longitude(lon)

    def contains_latitude(self, lat: np.ndarray) -> np.ndarray:
        return (lat >= self.south - DEGREE_TOLERANCE) & (lat <= self.north + DEGREE_TOLERANCE)

    def contains_longitude(self, lon: np.ndarray) -> np.ndarray:
        return (lon - self.west + DEGREE_TOLERANCE) % 360 <= self.width + 2 * DEGREE_TOLERANCE

    def build_lattice(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the latitudes and longitudes of a Fibonacci lattice of `count` equal-area points."""
        steps = np.arange(count) + 0.5
        low, high = np.sin(np.deg2rad([self.south, self.north]))
        lat = np.rad2deg(np.arcsin(low + (high - low) * steps / count))
        return lat, self.west + self.width * (steps * GOLDEN_RATIO % 1)

    @property
    def area(self) -> float:
        """The area in steradians, which is also the unit of a latitude-longitude grid's weights."""
        return float(np.ptp(np.sin(np.deg2rad([self.south, self.north]))) * np.deg2rad(self.width))


NAMED_BOXES: dict[str, tuple[Box, ...]] = {
    "global": (Box(-90, 90),),
    "n.hem": (Box(20, 90),),
    "s.hem": (Box(-90, -20),),
    "tropics": (Box(-20, 20),),
    "extra-tropics": (Box(20, 90), Box(-90, -20)),
    "arctic": (Box(60, 90),),
    "antarctic": (Box(-90, -60),),
    "europe": (Box(35, 75, -12.5, 42.5),),
    "n.amer": (Box(25, 60, 240, 285),),
    "e.asia": (Box(25, 60, 102.5, 150),),
    "aus-nz": (Box(-45, -12.5, 120, 175),),
    "n.atl": (Box(25, 65, 290, 350),),
    "n.pac": (Box(25, 60, 145, 230),),
    # The domains of WMO's exchange of scores that are not latitude bands.
    "wmo-namer": (Box(25, 60, -145, -50),),
    "wmo-eurnafr": (Box(25, 70, -10, 28),),
    "wmo-asia": (Box(25, 65, 60, 145),),
    "wmo-austnz": (Box(-55, -10, 90, 180),),
    # Tropical cyclone basins. Steps along Central America separate the Atlantic from the East Pacific.
    "north-atlantic-basin": (
        Box(17, 70, 260, 270),
        Box(14, 70, 270, 276),
        Box(9, 70, 276, 290),
        Box(0, 70, 290, 360),
    ),
    "east-pacific-basin": (
        Box(0, 70, 180, 260),
        Box(0, 17, 260, 270),
        Box(0, 14, 270, 276),
        Box(0, 9, 276, 290),
    ),
    "west-pacific-basin": (Box(0, 70, 100, 180),),
    "north-indian-basin": (Box(0, 35, 30, 100),),
    "south-indian-basin": (Box(-70, 0, 10, 135),),
    "south-pacific-basin": (Box(-70, 0, 135, 290),),
    "south-atlantic-basin": (Box(-70, 0, 290, 10),),
}
