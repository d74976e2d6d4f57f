"""Turns matplotlib's figures into SVG elements that take their colours from the page's theme."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from xml.etree import ElementTree

from markupsafe import Markup
from matplotlib import rc_context, style
from matplotlib.figure import Figure

# matplotlib knows no CSS variables, so it draws in placeholders for those of report.css.
_VARIABLES = ("text", "muted", "line", "track", "accent", "bad", "good", "warn")
COLOURS = {name: f"#0000f{position}" for position, name in enumerate(_VARIABLES)}
VERDICT_COLOURS = {
    "regressed": COLOURS["bad"],
    "improved": COLOURS["good"],
    "noisy": COLOURS["warn"],
    "unchanged": COLOURS["muted"],
}

_STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "text.color": COLOURS["text"],
    "xtick.color": COLOURS["muted"],
    "ytick.color": COLOURS["text"],
}


@contextmanager
def page_style() -> Iterator[None]:
    """Draw in the page's style, whatever the user's matplotlibrc says."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        # The browser sets the text, in its own fonts.
        warnings.filterwarnings("ignore", message="Glyph .* missing")
        yield


def inline_svg(figure: Figure, label: str, tooltips: Sequence[str] = ()) -> Markup:
    """The figure as an element. An artist whose URL is a number gets that one of ``tooltips``."""
    file = io.StringIO()
    # The salt keeps the ids of the page's plots apart, and the same from one rendering to the next.
    with rc_context({"svg.hashsalt": label}):
        figure.savefig(file, format="svg", transparent=True)
    root = ElementTree.fromstring(file.getvalue())
    for element in list(root.iter()):
        _adapt(element, tooltips)
    root.attrib = {"viewBox": root.attrib["viewBox"], "role": "img", "aria-label": label}
    return Markup(ElementTree.tostring(root, encoding="unicode"))


def _adapt(element: ElementTree.Element, tooltips: Sequence[str]) -> None:
    """Drop what only a file of its own needs: namespaces, metadata, a style sheet and the groups' ids."""
    element.tag = _local(element.tag)
    element.attrib = {_local(name): value for name, value in element.items()}
    element[:] = [child for child in element if _local(child.tag) not in ("metadata", "style")]
    # Indentation would double the number of nodes that a browser builds.
    element.text, element.tail = (element.text or "").strip(), None
    if element.tag == "a":
        ElementTree.SubElement(element, "title").text = tooltips[int(element.attrib["href"])]
        element.tag, element.attrib = "g", {}
    elif element.tag == "g":
        element.attrib.pop("id", None)
    if declarations := element.get("style"):
        for name, placeholder in COLOURS.items():
            declarations = declarations.replace(placeholder, f"var(--{name})")
        element.set("style", declarations)


def _local(name: str) -> str:
    return name.rpartition("}")[2]
