"""Plot spherical spectra and the information and noise diagram, which reveal smoothing."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator

from scorecards import labels, style
from scorecards.figures import get_root_figure, subplots
from scorecards.plots.curve_panels import (
    REFERENCE_LINE_STYLE,
    add_legend,
    build_reference_handle,
    label_decades,
    set_figure_title,
    shorten_name,
)


def _get_colours(curve: xr.DataArray, colours: Mapping[str, str] | None) -> dict[str, str]:
    """Return the colours of the systems that have a value of `curve`, in the order of `colours`."""
    systems = curve["system"].values.tolist()
    colours = colours or style.system_colours(systems, None)
    drawn = [name for name in systems if curve.sel(system=name).notnull().any()]
    return {name: colours[name] for name in sorted(drawn, key=list(colours).index)}


def _build_system_handles(colours: Mapping[str, str]) -> list[Line2D]:
    return [Line2D([], [], color=colour, label=shorten_name(name)) for name, colour in colours.items()]


def plot_spherical_spectra(
    curves: xr.Dataset,
    *,
    kinetic_energy: bool = False,
    units: str = "",
    title: str = "",
    colours: Mapping[str, str] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot the power, the error power and the coherence against total wavenumber.

    Args:
        curves: `Result.curves` at one variable, level, region and lead time, with the dimension `system`.
        kinetic_energy: Whether to plot the curves of `kinetic_energy_psd` instead of `spherical_psd`.
        units: The units of the variable, whose square labels the power.
        title: The heading.
        colours: The colour of each system.
        ax: The Axes whose area the panels occupy. The default is a new figure.

    Returns:
        The figure that contains the panels.
    """
    prefix = "kinetic_energy" if kinetic_energy else "spherical"
    colours = _get_colours(curves[f"{prefix}_psd"], colours)
    curves = curves.sel(degree=slice(1, None))
    parts = {"Rotational energy": "rotational_psd", "Divergent energy": "divergent_psd"}
    panels = parts if kinetic_energy else {"Power": "spherical_psd"}
    panels = panels | {"Error power": f"{prefix}_error_psd", "Coherence": f"{prefix}_coherence"}
    with subplots(1, len(panels), ax=ax, panel=(2.8, 3.0)) as (container, grid):
        set_figure_title(container, title)
        for axes, (heading, name) in zip(grid.flat, panels.items(), strict=True):
            if heading == "Coherence":
                axes.axhline(0.5**0.5, **REFERENCE_LINE_STYLE)
            else:
                truth = curves.get(f"{name}_truth", curves[f"{prefix}_psd_truth"]).mean("system")
                axes.plot(curves["degree"], truth, color=style.TRUTH_COLOUR, linewidth=2.4)
                axes.set_yscale("log" if (truth > 0).any() else "linear")
                # One or two powers of ten would leave a single label on the axis.
                if axes.get_yscale() == "log" and truth.max() < 100 * truth.min():
                    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
                    axes.yaxis.set_major_formatter("{x:g}")
                axes.set_ylabel(labels.format_squared_units(units) if labels.has_units(units) else "")
            for system, colour in colours.items():
                axes.plot(curves["degree"], curves[name].sel(system=system), color=colour)
            label_decades(axes)
            axes.set(title=heading, xlabel="Total wavenumber")
        truth_handle = Line2D([], [], color=style.TRUTH_COLOUR, linewidth=2.4, label="truth")
        limit_handle = build_reference_handle("half of the power explained")
        add_legend(container, [truth_handle, *_build_system_handles(colours), limit_handle])
    return get_root_figure(container)


def plot_information_noise(
    curves: xr.Dataset, *, title: str = "", colours: Mapping[str, str] | None = None, ax: Axes | None = None
) -> Figure:
    """Plot information against noise, in units of the observed activity, with a point for each lead time.

    The distance from the origin is the activity ratio, and the distance from the truth at (0, 1) is the
    error. Damping moves a forecast straight toward the origin.

    Args:
        curves: `Result.curves` of `noise_error` at one variable, level and region, by system and lead time.
        title: The heading.
        colours: The colour of each system.
        ax: The Axes to draw on. The default is a new figure.

    Returns:
        The figure that contains the diagram.
    """
    colours, angles = _get_colours(curves["relative_noise"], colours), np.linspace(0, np.pi, 91)
    with subplots(ax=ax, panel=(4.6, 4.6)) as (container, grid):
        set_figure_title(container, title)
        axes = grid[0, 0]
        axes.plot(np.sin(angles[:46]), np.cos(angles[:46]), **REFERENCE_LINE_STYLE)
        axes.plot(np.sin(angles) / 2, (1 + np.cos(angles)) / 2, **REFERENCE_LINE_STYLE | {"linestyle": "--"})
        (truth,) = axes.plot(0, 1, "*", color=style.TRUTH_COLOUR, markersize=10, clip_on=False, label="truth")
        for system, colour in colours.items():
            points = curves.sel(system=system)
            x, y = (points[name].to_numpy() for name in ("relative_noise", "relative_information"))
            first = np.flatnonzero(np.isfinite(x))[0]
            axes.plot(x[first], y[first], "o", color=colour, markersize=9, markerfacecolor="none")
            axes.plot(x, y, "o-", color=colour)
        axes.set(xlabel="Noise / observed activity", ylabel="Information / observed activity", aspect="equal")
        axes.set_xlim(left=0)
        references = [
            build_reference_handle("observed activity"),
            build_reference_handle("optimally damped", linestyle="--"),
            Line2D(
                [],
                [],
                color=style.MUTED_COLOUR,
                marker="o",
                markersize=9,
                markerfacecolor="none",
                linestyle="",
                label="first lead time",
            ),
        ]
        add_legend(container, [truth, *_build_system_handles(colours), *references])
    return get_root_figure(container)
