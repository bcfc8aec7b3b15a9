"""HTML that escapes by construction: only an `Html` is ever taken as markup."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence

# Text takes the page's colour and the greys are translucent, so one style suits every theme.
GOOD, BAD, UNDECIDED = "#3f8fd8", "#e5702a", "#8c8c8c"
MAX_ROWS = 400

_STYLE = """
.shapeguard{font:13px/1.45 system-ui,sans-serif;max-width:62em}
.shapeguard p{margin:.3em 0}
.shapeguard .sg-title{font-size:15px;font-weight:600;margin:0 0 .3em}
.shapeguard .sg-heading{font-weight:600;margin:1em 0 .2em}
.shapeguard .sg-faint{opacity:.72}
.shapeguard .sg-badge{border:2px solid;border-radius:1em;padding:0 .6em;margin-right:.6em}
.shapeguard .sg-scroll{max-height:30em;overflow:auto}
.shapeguard table{border-collapse:collapse;margin:0;font:inherit;color:inherit;table-layout:auto}
.shapeguard table tbody tr{background:none!important}
.shapeguard table th,.shapeguard table td{text-align:left!important;vertical-align:top;
padding:.15em 1.4em .15em 0;border:0;border-bottom:1px solid #8884;max-width:none}
.shapeguard table th{font-weight:400;opacity:.72}
.shapeguard code,.shapeguard pre{font:12px/1.5 ui-monospace,monospace;color:inherit!important;
white-space:pre-wrap;overflow-wrap:break-word}
.shapeguard code{background:none!important;padding:0}
.shapeguard code.sg-short{white-space:pre}
.shapeguard pre{background:#8882!important;padding:.5em .8em;margin:.3em 0;border-radius:4px}
.shapeguard svg{display:block;max-width:100%;height:auto}
"""


class Html(str):
    __slots__ = ()


def _escaped(content: object) -> str:
    if isinstance(content, Html):
        return content
    # A name from a file system may hold lone surrogates, which no page can encode.
    return html.escape(str(content).encode(errors="backslashreplace").decode())


def joined(parts: Iterable[object]) -> Html:
    return Html("".join(map(_escaped, parts)))


def tag(name: str, *children: object, **attributes: object) -> Html:
    """An underscore in an attribute's name is a hyphen, and one at its end is dropped."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_escaped(value)}"'
        for key, value in attributes.items()
    )
    return Html(f"<{name}{written}>{joined(children)}</{name}>")


def code(text: object) -> Html:
    text = str(text)
    return tag("code", text) if len(text) > 36 else tag("code", text, class_="sg-short")


def faint(*children: object) -> Html:
    return tag("span", *children, class_="sg-faint")


def heading(text: str) -> Html:
    return tag("p", text, class_="sg-heading")


def table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> Html:
    """Nothing, if there are no rows. Columns that are empty throughout are left out."""
    if not rows:
        return Html()
    shown = [index for index in range(len(header)) if any(row[index] for row in rows)]
    body = [tag("tr", *(tag("td", row[index]) for index in shown)) for row in rows[:MAX_ROWS]]
    head = tag("thead", tag("tr", *(tag("th", header[index]) for index in shown)))
    grid = tag("div", tag("table", head, tag("tbody", *body)), class_="sg-scroll")
    more = tag("p", faint(f"and {len(rows) - MAX_ROWS} more")) if len(rows) > MAX_ROWS else ""
    return joined([heading(title), grid, more])


def listing(title: str, lines: Sequence[str]) -> Html:
    return joined([heading(title), tag("pre", "\n".join(lines))] if lines else [])


def document(title: object, *children: object) -> str:
    style = tag("style", Html(_STYLE))
    top = tag("p", title, class_="sg-title")
    # Those two classes keep MathJax 2 and 3 away from users' text.
    return str(tag("div", style, top, *children, class_="shapeguard tex2jax_ignore mathjax_ignore"))


def picture(width: int, height: int, description: str, *children: object) -> Html:
    view = f"0 0 {width} {height}"
    return tag(
        "svg",
        *children,
        width=width,
        height=height,
        viewBox=view,
        role="img",
        aria_label=description,
    )


def caption(x: float, y: float, text: object, anchor: str = "middle") -> Html:
    position = {"x": round(x, 1), "y": round(y, 1), "text_anchor": anchor}
    return tag("text", text, fill="currentColor", font_size=11, **position)


def box(x: float, y: float, width: float, height: float, colour: str, tip: str) -> Html:
    sizes = {"x": x, "y": y, "width": width, "height": height}
    return tag("rect", tag("title", tip), fill=colour, **{k: round(v, 2) for k, v in sizes.items()})


def legend(entries: Iterable[tuple[str, str]]) -> Html:
    swatches = [
        joined([tag("span", "■ ", style=f"color:{colour}"), faint(text), "\N{EM SPACE}"])
        for colour, text in entries
    ]
    return tag("p", *swatches)
