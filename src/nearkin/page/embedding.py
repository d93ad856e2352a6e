"""Figures and pictures in forms that can stand inside the page."""

import re
import warnings
from base64 import b64encode
from io import BytesIO, StringIO
from typing import TYPE_CHECKING

from nearkin.page.figures import THEME
from nearkin.space import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_VARIABLES = {colour: f"var(--{name})" for name, colour in THEME.items()}


def svg(figure: "Figure") -> str:
    """With its text as text, in the page's own font and colours."""
    from matplotlib import rc_context
    from matplotlib.backends.backend_svg import FigureCanvasSVG

    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "nearkin"}), warnings.catch_warnings():
        # Finding the glyphs is the browser's job.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        canvas = FigureCanvasSVG(figure)
        figure.set(dpi=72, frameon=False)
        figure.axes[0].patch.set_visible(False)
        figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
        figure.set_layout_engine(None)
        # `savefig` would draw it twice.
        canvas.print_svg(drawing := StringIO())  # type: ignore[no-untyped-call]
    text = drawing.getvalue()
    text = re.sub(r"<(metadata|style)\b.*?</\1>", "", text[text.index("<svg") :], flags=re.DOTALL)
    # Only tags are touched. In a user's text, matplotlib has escaped the angle brackets.
    return re.sub(r"\s*(<[^>]*>)", lambda tag: _themed(tag[1]), text)


def _themed(tag: str) -> str:
    tag = re.sub(r'(?<=<g) id="[^"]*"| xmlns(:\w+)?="[^"]*"|font-family:[^;"]*;?', "", tag)
    tag = re.sub(r"(?<=\d\.\d\d)\d+", "", tag)
    return re.sub(r"#[0-9a-f]{6}\b", lambda colour: _VARIABLES.get(colour[0], colour[0]), tag)


def png(pixels: Array) -> str:
    """A data address, for pixels given bottom line first."""
    from matplotlib.image import imsave

    imsave(picture := BytesIO(), pixels, format="png", origin="lower")
    return "data:image/png;base64," + b64encode(picture.getvalue()).decode()
