"""Load the Jinja templates and define their filters. All inserted values are HTML-escaped by default."""

import base64
import hashlib
import io
from functools import cache
from typing import Any
from urllib.parse import quote

import jinja2
import numpy as np
import pandas as pd

from scorecards import labels, style
from scorecards.card.display_list import STROKE_WIDTH
from scorecards.card.panel_geometry import CELL_SIZE

MAX_TABLE_ROWS = 300


def _encode_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _read_image_width(content: bytes) -> int:
    """Return the width in pixels, or 0 if `content` is not in a raster format that pillow reads."""
    from PIL import Image, UnidentifiedImageError

    try:
        return Image.open(io.BytesIO(content)).width
    except UnidentifiedImageError:
        return 0


def hash_script(script: str) -> str:
    """Return the hash with which a page's Content-Security-Policy allows only `script`."""
    return _encode_base64(hashlib.sha256(script.encode()).digest())


def _build_icon_url(symbol: style.Symbol, colour: str) -> str:
    points = " ".join(f"{x:.3f},{y:.3f}" for x, y in symbol.points)
    fill, width = colour if symbol.is_filled else "none", 1.2 * STROKE_WIDTH / CELL_SIZE
    attributes = f'fill="{fill}" stroke="{colour}" stroke-width="{width:.3f}"'
    shape = f'<polygon points="{points}" {attributes} stroke-linejoin="round"/>'
    return "data:image/svg+xml," + quote(
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="-.47 -.47 .94 .94">{shape}</svg>'
    )


def format_table_item(item: Any) -> str:
    """Format one value of a section's table for display."""
    if pd.api.types.is_scalar(item) and pd.isna(item):
        return ""
    if isinstance(item, bool | np.bool_):
        return "yes" if item else "no"
    if isinstance(item, float | np.floating):
        value = float(item)
        is_integer = value.is_integer() and abs(value) < 1e9
        return f"{value:.0f}".replace("-", "−") if is_integer else labels.format_number(value)
    return f"{item:%Y-%m-%d %H:%M}" if isinstance(item, pd.Timestamp) else str(item)


def _flag_numeric_columns(rows: pd.DataFrame) -> list[bool]:
    return [dtype.kind in "iuf" for dtype in rows.dtypes]


@cache
def load_template(name: str) -> jinja2.Template:
    loader = jinja2.PackageLoader("scorecards")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.optimized = False  # a template is rendered once, so optimizing it costs more than it saves
    environment.filters.update(
        base64=_encode_base64,
        image_width=_read_image_width,
        icon=_build_icon_url,
        format_item=format_table_item,
        numeric_columns=_flag_numeric_columns,
    )
    environment.globals.update(style=style, max_rows=MAX_TABLE_ROWS)
    environment.policies["json.dumps_kwargs"] = {"allow_nan": False, "separators": (",", ":")}
    return environment.get_template(name)
