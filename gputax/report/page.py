"""report.html. The template escapes every string; pictures are inline SVG, whose text stays text."""

import io
import re
import warnings
from importlib.resources import files
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib.style
import numpy as np
from markupsafe import Markup

from gputax.plot.style import off_screen
from gputax.report.document import Block, Picture, Section, Sheet

_MOST_COLUMNS, _ACROSS = 32, 88  # the latter in characters, which fit across a printed page
_LOOK = {
    "svg.fonttype": "none",
    "svg.hashsalt": "gputax",
    "font.size": 9.5,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
}


class _Drawn(NamedTuple):
    svg: Markup
    caption: str


def rendered(block: Block) -> Any:
    if not isinstance(block, Picture):
        return block
    with matplotlib.style.context(["default", _LOOK]), off_screen(), warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "Glyph|Matplotlib currently does not"
        )  # the browser has its own fonts
        block.draw().figure.savefig(
            file := io.StringIO(),
            format="svg",
            dpi=150,
            metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")),
        )
    root, content = file.getvalue().split("<svg", 1)[1].split(">", 1)
    content = re.sub(r'<g id="[^"]*"', "<g", content)  # they would repeat from picture to picture
    box = re.findall(r'viewBox="[^"]*"', root)[0]
    return _Drawn(Markup(f'<svg role="img" {box}>{content}'), block.caption)


def _texts(values: Any, name: str) -> list[str]:
    """A column as text. Numbers share their decimals, unless they differ much in size."""
    if not len(values) or not isinstance(values[0], Real):
        return list(map(str, values))
    if isinstance(values[0], Integral):
        return [f"{value:,}" for value in values]
    if name == "p":
        return ["" if value != value else "< 0.001" if value < 0.001 else f"{value:.3f}" for value in values]
    sizes = abs(np.asarray(values, float))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    small = len(sizes) and 0.05 < sizes.max() <= 1
    return [f"{value:z.3f}" if small and value == value else _number(value) for value in values]


def _number(value: float) -> str:
    if not np.isfinite(value):
        return "" if value != value else "∞" if value > 0 else "-∞"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:z#.4g}".rstrip(".") if value else "0"


class _Column(NamedTuple):
    name: str
    cells: list[str]
    numeric: bool

    @property
    def width(self) -> int:
        longest = max(map(len, (*self.name.split(), *self.cells)))
        return 3 + (longest if longest <= 24 else 16)  # longer text wraps


def _excerpt(sheet: Sheet) -> tuple[list[list[_Column]], str]:
    """Tables that each fit across the page and repeat the first column, and what they leave out."""
    n, width = len(sheet.columns[0]), len(sheet.header)
    shown = n if n <= sheet.shown + 2 else sheet.shown
    first, *rest = (
        _Column(name, _texts(values[:shown], name), isinstance(values[0], Real))
        for name, values in zip(sheet.header[:_MOST_COLUMNS], sheet.columns, strict=False)
    )
    tables = [[first]]
    for column in rest:
        if sum(each.width for each in tables[-1]) + column.width > _ACROSS:
            tables.append([first])
        tables[-1].append(column)
    cut = [f"{shown} of {n:,} rows"] * (shown < n) + [f"{1 + len(rest)} of {width:,} columns"] * (
        1 + len(rest) < width
    )
    return tables, " and ".join(cut)


def write_page(path: Path, title: str, findings: list[str], sections: list[Section]) -> None:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    page = template.render(title=title, findings=findings, sections=sections, excerpt=_excerpt)
    path.write_text(page, "utf-8", errors="replace")
