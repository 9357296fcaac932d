"""Sizes the plots for the page and turns them into images that it can hold."""

import base64
import io
import math
import unicodedata
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.text import Text

from nlfa.messages import WildCellWarning
from nlfa.plot._style import INK, SLANT

FONT_SIZE = 9
LETTER = 0.62 * FONT_SIZE / 72  # inches; a generous mean width
STYLE: dict[Any, Any] = {
    "font.size": FONT_SIZE,
    "font.sans-serif": ["DejaVu Sans"],
    "svg.fonttype": "none",  # the browser sets the text, in any script, which is also quicker than outlines
    "svg.hashsalt": "nlfa",  # the same model gives the same page
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], INK),
}


class Picture(NamedTuple):
    address: str  # a data URL. As an image, an SVG can run no script and shares no IDs with its neighbours.
    width: int  # CSS pixels
    height: int


@contextmanager
def page_style() -> Iterator[None]:
    """The page looks the same whatever the user's Matplotlib settings, which come back afterwards."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(STYLE)
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        warnings.simplefilter("ignore", WildCellWarning)
        yield


def picture(draw: Callable[[Axes], object], width: float, height: float) -> Picture:
    """`width` and `height` are the axes' inches.

    Margins come from counting letters: Matplotlib's layout engines would double the time for the page.
    """
    figure = Figure()
    ax = figure.add_axes((0, 0, 1, 1))
    draw(ax)
    left, right, bottom, top = _label_inches(ax), 0.22, 0.5, 0.12
    for colour_bar in ax.child_axes:
        right = 0.06 * width + _label_inches(colour_bar)
    if (legend := ax.get_legend()) and legend.get_bbox_to_anchor().x0 >= ax.bbox.x1:
        texts: list[Text] = [legend.get_title(), *legend.get_texts()]
        right = 0.45 + max(_inches(text.get_text()) for text in texts)
    slanted = [_inches(tick.get_text()) for tick in ax.get_xticklabels() if tick.get_rotation()]
    drop = max(slanted, default=0) * math.sin(math.radians(SLANT))
    left, bottom = max(left, max(slanted, default=0) * math.cos(math.radians(SLANT))), bottom + drop
    overhang = (_inches(ax.get_xlabel()) - width) / 2
    left, right = max(left, overhang), max(right, overhang)
    size = left + width + right, bottom + height + top
    figure.set_size_inches(size)
    ax.set_position((left / size[0], bottom / size[1], width / size[0], height / size[1]))
    # Fixed positions spare Matplotlib from measuring every tick label again.
    ax.xaxis.set_label_coords(0.5, -(0.29 + drop) / height)
    ax.yaxis.set_label_coords((0.2 - left) / width, 0.5)
    ax.set_title("", y=1)
    image = io.BytesIO()
    FigureCanvasSVG(figure).print_svg(image, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    address = "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
    return Picture(address, round(96 * size[0]), round(96 * size[1]))


def _label_inches(ax: Any) -> float:
    """The width of the vertical axis's labels."""
    ticks = ax.yaxis.get_major_formatter().format_ticks(list(ax.get_yticks()))
    widths = [_inches(line) for tick in ticks for line in tick.splitlines()]
    return max(widths, default=0) + (0.42 if ax.get_ylabel() else 0.2)


def _inches(text: str) -> float:
    wide = [c in "MWmw@%…" or unicodedata.east_asian_width(c) in "WF" for c in text]
    return LETTER * sum(1.65 if w else 1.2 if c.isupper() else 1 for c, w in zip(text, wide, strict=True))
