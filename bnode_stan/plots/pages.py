"""HTML for reports and notebooks. Every text that passes through here is escaped."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from bnode_stan.draws.verdict import Verdict

REPORT = "report.html"
_MOST_ROWS, MOST_SERIES = 200, 600
_LEAST_CUT = 4  # panels, from which a figure has several columns
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem; color: #222;
       background: white; overflow-wrap: anywhere }
img { max-width: 100% }
table { border-collapse: collapse; font-size: 0.9rem; overflow-wrap: normal }
th, td { padding: 0.15rem 0.6rem; text-align: right; border-bottom: 1px solid #ddd; white-space: nowrap }
thead th { white-space: normal; vertical-align: bottom }
th:first-child, td:first-child { text-align: left; position: sticky; left: 0; background: white }
.panels { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(18rem, 100%), 1fr)); gap: 0.5rem }
.answer { font-size: 1.3rem; font-weight: bold; margin-bottom: 0 }
.sortable { margin-top: 1.5rem }
summary { cursor: pointer; font-weight: bold; margin-top: 2rem }
.sortable > div { display: none }
.sortable > label { margin-right: 0.7rem; white-space: nowrap }
@media (max-width: 30rem) { th, td { padding: 0.15rem 0.3rem; font-size: 0.8rem } .answer { font-size: 1.1rem } }
@media print { th, td { padding: 0.1rem 0.3rem; font-size: 0.7rem; white-space: normal; position: static !important }
               .panels { grid-template-columns: repeat(3, 1fr) }
               details:not([open]), .sortable > label, .sortable > span { display: none }
               img, tr, [role=status] { break-inside: avoid } h2 { break-after: avoid } }
"""


def element(tag: str, text: str, kind: str = "") -> str:
    return f"<{tag}{f' class={kind}' if kind else ''}>{escape(text)}</{tag}>"


def folded(title: str, parts: Iterable[str]) -> str:
    return f"<details>{element('summary', title)}{''.join(parts)}</details>"


def sortable(orders: "dict[str, pd.DataFrame]") -> str:
    """One table in several orders, of which radio buttons show one. A page has at most one, and it needs no script."""
    buttons = "".join(
        f'<label><input type="radio" name="order"{" checked" * (place == 0)}> {escape(name)}</label>'
        for place, name in enumerate(orders)
    )
    shown = ", ".join(
        f".sortable > label:nth-of-type({n}):has(:checked) ~ div:nth-of-type({n})"
        for n in range(1, len(orders) + 1)
    )
    tables = "".join(table(frame, MOST_SERIES) for frame in orders.values())
    style = f"<style>{shown} {{ display: block }}</style>"
    return f'<section class="sortable">{style}<span>Sort by: </span>{buttons}{tables}</section>'


def bullets(texts: Iterable[str]) -> str:
    return f"<ul>{''.join(element('li', text) for text in texts)}</ul>"


def table(frame: "pd.DataFrame", most: int = _MOST_ROWS) -> str:
    def number(value: float) -> str:
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.3g}"

    text = frame.to_html(index=False, border=0, na_rep="", float_format=number, max_rows=most)
    return f'<div style="overflow-x: auto">{text}</div>'


def png(figure: "Figure") -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=100)
    return content.getvalue()


def image(picture: bytes, description: str) -> str:
    encoded = base64.b64encode(picture).decode()
    return f'<img alt="{escape(description)}" src="data:image/png;base64,{encoded}">'


def panels(picture: bytes, axes: "Sequence[Axes]", description: str) -> str:
    """A figure's picture. One of many panels is cut up, so that each stays legible at any width of the page."""
    from matplotlib.image import imread, imsave

    if len(axes) < _LEAST_CUT:
        return image(picture, description)
    pixels, tiles = imread(io.BytesIO(picture))[::-1], []
    for ax in axes:
        box = ax.get_tightbbox()
        assert box is not None
        (left, bottom), (right, top) = (
            (box.get_points() * len(pixels) / ax.figure.bbox.height).clip(0).round().astype(int)
        )
        imsave(tile := io.BytesIO(), pixels[bottom : top + 1, left : right + 1][::-1], format="png")
        tiles.append(image(tile.getvalue(), f"{ax.get_title()}: {description}"))
    heading = axes[0].figure.get_suptitle()
    return element("p", heading) * bool(heading) + f'<div class="panels">{"".join(tiles)}</div>'


def verdict(sound: bool, headline: str, details: Iterable[str]) -> str:
    style = f"border-left: 0.4rem solid {'#009E73' if sound else '#D55E00'}; padding: 0.2rem 1rem"
    return f'<section role="status" style="{style}"><p>{element("strong", headline)}</p>{bullets(details)}</section>'


def judgement(given: "Verdict") -> str:
    return verdict(given.state == "sound", given.headline, given.details)


def page(title: str, parts: Iterable[str]) -> str:
    """A document that runs no script and fetches nothing."""
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    head = (
        f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{policy}">'
        f'<meta name="viewport" content="width=device-width, initial-scale=1">{element("title", title)}'
        f"<style>{_STYLE}</style>"
    )
    body = "\n".join([element("h1", title), *parts])
    return (
        f'<!doctype html>\n<html lang="en"><head>{head}</head>\n<body><main>\n{body}\n</main></body></html>\n'
    )
