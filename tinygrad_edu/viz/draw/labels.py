"""Graphviz's HTML-like labels: text that stays text, tables, and the colours."""

import html
import textwrap
from collections.abc import Iterable

from ..text import visible

# Fill and outline. They are tints of Okabe and Ito's colours, which colour-blind readers can
# tell apart. The legend names each one.
COLOURS = {
    "data": ("#DDDDDD", "#666666"),
    "parameter": ("#A6D5F2", "#0072B2"),
    "intermediate": ("#FAF3B0", "#8A7F1A"),
    "loss": ("#D995BB", "#8E3A69"),
    "output": ("#D995BB", "#8E3A69"),
    "module": ("#E3E9F0", "#44505C"),
}
INK, FAINT, FORWARD, BACKWARD, ALARM = "#111111", "#555555", "#777777", "#B34700", "#B00020"
LONGEST_LINE = 60  # characters


def text(words: str, size: int = 12, ink: str = INK, bold: bool = False, wrap: int = 0) -> str:
    """`words`, letter for letter, with room around. Graphviz reads backslashes even here."""
    if 0 < wrap < len(words) < 1000:  # a long formula is broken into lines
        words = textwrap.fill(words, min(wrap, len(words) // 2 + 8), break_long_words=False)
    escaped = html.escape(visible(words).replace("\\", "\\\\")).replace("]", "&#93;")
    inside = "<br/>".join(f" {line} " for line in escaped.split("\n"))
    inside = f"<b>{inside}</b>" if bold else inside
    return f'<font point-size="{size}" color="{ink}">{inside}</font>'


def cell(content: str, tag: str = "td", /, **settings: object) -> str:
    """A cell of a table, or another `tag` around `content`."""
    attributes = "".join(f' {key}="{value}"' for key, value in settings.items())
    return f"<{tag}{attributes}>{content}</{tag}>"


def table(rows: Iterable[str], **settings: object) -> str:
    """A table, from the cells of each row. It has no lines unless `settings` ask for them."""
    settings = {"border": 0, "cellborder": 0, "cellspacing": 0, "cellpadding": 1} | settings
    return cell("".join(f"<tr>{row}</tr>" for row in rows), "table", **settings)


def minus(number: str) -> str:
    """A number with real minus signs."""
    return number.replace("-", "−")


def rule_table(lines: Iterable[str]) -> str:
    """Rules, with room around them."""
    rows = [cell(text(line, 13, BACKWARD, wrap=LONGEST_LINE), align="left") for line in lines]
    return table([cell(table(rows))], cellpadding=2)
