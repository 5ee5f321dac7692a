"""The style and the panel grid that all figures share, and the conversion of figures to files.

A public plot function follows this pattern, and is listed in `scorecards.PLOT_FUNCTIONS`:

    def plot_errors(table: pd.DataFrame, *, title: str = "", ax: Axes | None = None) -> Figure:
        with subplots(1, 2, ax=ax) as (container, grid):
            set_figure_title(container, title)
            grid[0, 0].plot(table["lead_hours"], table["value"])
            grid[0, 0].set_ylabel(labels.typeset_units(table["units"].iloc[0]))
            add_legend(container, handles)
        return get_root_figure(container)

Font sizes are relative, such as "small", so that they follow `rcParams`. A colour bar is added with
`axes.figure.colorbar`, because the container can be an Axes.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogFormatterMathtext, NullFormatter
from PIL import Image

from scorecards import style
from scorecards.labels import SUPERSCRIPTS

# Users' names are never parsed as mathtext or TeX, whatever `rcParams` says.
LITERAL_TEXT_RC_PARAMS: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
}
# The style of a new figure. Each setting applies unless the user has changed it from matplotlib's default.
RC_PARAMS: Any = {
    "font.family": "DejaVu Sans",
    "font.size": 8.5,
    "figure.titlesize": "large",
    "figure.titleweight": "bold",
    "axes.titlesize": "medium",
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    # A fixed position saves the repeated measuring that automatic title placement needs.
    "axes.titley": 1.0,
    # An offset label such as 1e-6 would overlap the title.
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-20, 20),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=style.SYSTEM_COLOURS),
    "grid.color": style.LINE_COLOUR,
    "grid.linewidth": 0.4,
    "legend.frameon": False,
    "lines.linewidth": 1.5,
    "lines.markersize": 4,
    "pdf.fonttype": 42,
    **dict.fromkeys(("text.color", "axes.labelcolor"), style.TEXT_COLOUR),
    **dict.fromkeys(("axes.edgecolor", "xtick.color", "ytick.color"), style.MUTED_COLOUR),
}
# Font type 42 is TrueType; journals reject Type 3. A fixed salt and no date make the files reproducible.
VECTOR_RC_PARAMS: Any = {"pdf.fonttype": 42, "svg.hashsalt": "scorecard"}
VECTOR_METADATA: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
SCREEN_DPI, VECTOR_IMAGE_DPI = 130, 300


def _format_log_tick(value: float, _position: int) -> str:
    if not value or 1e-3 <= abs(value) < 1e5:
        return f"{value:g}".replace("-", "−")
    factor, exponent = f"{value:.1e}".split("e")
    prefix = "" if factor == "1.0" else f"{float(factor):g}×".replace("-", "−")
    return f"{prefix}10{str(int(exponent)).translate(SUPERSCRIPTS)}"


def _replace_mathtext_formatters(axes: Axes) -> None:
    """Replace the default formatters of logarithmic axes, which need mathtext."""
    for axis in (axes.xaxis, axes.yaxis):
        if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
            axis.set_major_formatter(FuncFormatter(_format_log_tick))
        if isinstance(axis.get_minor_formatter(), LogFormatterMathtext):
            axis.set_minor_formatter(NullFormatter())


def _resolve_rc_params() -> Any:
    """Return RC_PARAMS, with the user's value for each setting that differs from matplotlib's default."""
    current: Any = mpl.rcParams
    defaults: Any = mpl.rcParamsDefault
    resolved = {
        key: value if current[key] == defaults[key] else current[key] for key, value in RC_PARAMS.items()
    }
    return resolved | LITERAL_TEXT_RC_PARAMS


class StyledFigure(Figure):
    """A Figure that applies its style while it is drawn, because ticks are created only then."""

    rc_params: Any = None

    def draw(self, renderer: Any) -> None:
        for axes in self.axes:
            _replace_mathtext_formatters(axes)
        with mpl.rc_context(self.rc_params):
            super().draw(renderer)


def _divide_axes(ax: Axes, rows: int, columns: int, options: dict[str, Any]) -> tuple[Any, np.ndarray]:
    """Return the container and the grid of panels that occupy the area of `ax`."""
    properties = dict(options.get("subplot_kw", {}))
    if rows * columns == 1 and properties.pop("projection", None) is None:
        ax.set(**properties)
        return ax, np.array([[ax]])
    if (subplot_spec := ax.get_subplotspec()) is None:
        raise ValueError(
            f"ax is not a subplot, so it cannot be replaced by this plot's {rows} × {columns} panels. "
            "Create it with matplotlib.pyplot.subplots or Figure.add_subplot."
        )
    subfigure = ax.figure.add_subfigure(subplot_spec, facecolor="none")
    ax.remove()
    return subfigure, subfigure.subplots(rows, columns, squeeze=False, **options)


@contextmanager
def subplots(
    rows: int = 1,
    columns: int = 1,
    *,
    ax: Axes | None = None,
    panel: tuple[float, float] = (3.4, 2.6),
    **options: Any,
) -> Iterator[tuple[Any, np.ndarray]]:
    """Create a grid of panels, in a new figure or in the area of `ax`.

    A new figure has the report's style inside the `with` statement, except for the `rcParams` that the
    user has changed. With `ax`, only the user's `rcParams` apply.

    Args:
        rows: The number of rows of axes.
        columns: The number of columns of axes.
        ax: The Axes to draw on. For several panels or a map projection, a SubFigure replaces it.
        panel: The width and height of each axes of a new figure, in inches.
        **options: Keyword arguments of `Figure.subplots`.

    Yields:
        The container, and its axes as an array of shape (rows, columns). The container is the new
        Figure, the SubFigure, or `ax` itself.

    Raises:
        ValueError: `ax` has to be replaced and is not a subplot.

    Example:
        >>> with subplots(1, 2) as (figure, axes):
        ...     axes[0, 1].plot(lead_hours, rmse)
    """
    if ax is None:
        with mpl.rc_context(rc_params := _resolve_rc_params()):
            figure = StyledFigure((panel[0] * columns, panel[1] * rows), dpi=SCREEN_DPI, layout="constrained")
            figure.rc_params = rc_params
            yield figure, figure.subplots(rows, columns, squeeze=False, **options)
        return
    with mpl.rc_context(LITERAL_TEXT_RC_PARAMS):
        container, grid = _divide_axes(ax, rows, columns, options)
        yield container, grid
        for axes in grid.flat:
            axes.set_axisbelow(True)
            _replace_mathtext_formatters(axes)
        # The title and the axis labels of `ax` were created with the user's settings.
        for text in container.findobj(Text):
            if "$" in text.get_text():
                text.set(parse_math=False, usetex=False)


def get_root_figure(container: Any) -> Figure:
    """Return the Figure that contains the container from `subplots`, or is that container."""
    return container.get_figure(root=True)


def rasterize_figure(figure: Figure) -> Image.Image:
    """Draw `figure` once with Agg. With a layout engine, `savefig` would draw it twice."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def encode_png(image: Image.Image, dpi: float) -> bytes:
    """Encode `image` at a low compression level, which favours speed over size."""
    file = io.BytesIO()
    image.save(file, "png", compress_level=2, dpi=(dpi, dpi))
    return file.getvalue()


def render_png(figure: Figure, dpi: float | None = None) -> bytes:
    """Render `figure` at `dpi`, or by default at its own resolution."""
    own_dpi = figure.dpi
    figure.set_dpi(dpi or own_dpi)
    content = encode_png(rasterize_figure(figure), figure.dpi)
    figure.set_dpi(own_dpi)
    return content


def render_vector(figure: Figure, file_format: str, dpi: float | None = None) -> bytes:
    """Render `figure` as "pdf" or "svg". `dpi` is the resolution of the images that it contains."""
    file, metadata = io.BytesIO(), VECTOR_METADATA[file_format]
    with mpl.rc_context(VECTOR_RC_PARAMS):
        figure.savefig(file, format=file_format, dpi=dpi or VECTOR_IMAGE_DPI, metadata=metadata)
    return file.getvalue()


def get_improvement_colormap() -> dict[str, Any]:
    """Return the card's colour scale for percent improvement, as `cmap` and `norm` keyword arguments."""
    colormap = ListedColormap(style.SHADES).with_extremes(bad=style.NO_DATA_COLOUR)
    return {"cmap": colormap, "norm": BoundaryNorm(style.SHADE_EDGES, len(style.SHADES), extend="both")}
