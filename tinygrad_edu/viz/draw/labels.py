"""Graphviz's HTML-like labels: text that stays text, tables, and the colours."""

import html
from collections.abc import Iterable, Sequence

from ..text import Grid, visible

# Fill and outline. They are tints of Okabe and Ito's colours, which the colour-blind can tell
# apart, and the legend names each one.
COLOURS = {
    "data": ("#DDDDDD", "#666666"),
    "parameter": ("#A6D5F2", "#0072B2"),
    "intermediate": ("#FAF3B0", "#8A7F1A"),
    "loss": ("#D995BB", "#8E3A69"),
    "output": ("#D995BB", "#8E3A69"),
    "module": ("#E3E9F0", "#44505C"),
}
INK, FAINT, FORWARD, BACKWARD, ALARM = "#111111", "#555555", "#777777", "#B34700", "#B00020"


def text(words: str, size: int = 12, colour: str = INK, bold: bool = False) -> str:
    """`words`, letter for letter. Graphviz reads backslashes even here, and refuses no text."""
    escaped = html.escape(visible(words).replace("\\", "\\\\")).replace("]", "&#93;")
    inside = "<br/>".join(line or " " for line in escaped.split("\n"))
    inside = f"<b>{inside}</b>" if bold else inside
    return f'<font point-size="{size}" color="{colour}">{inside}</font>'


def attributes(settings: dict[str, object]) -> str:
    return "".join(f' {key}="{value}"' for key, value in settings.items())


def cell(content: str, **settings: object) -> str:
    """A cell of a table."""
    return f"<td{attributes(settings)}>{content}</td>"


def table(rows: Iterable[str], **settings: object) -> str:
    """A table, from the cells of each row. It has no lines unless `settings` ask for them."""
    settings = {"border": 0, "cellborder": 0, "cellspacing": 0, "cellpadding": 1} | settings
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f"<table{attributes(settings)}>{body}</table>"


def minus(number: str) -> str:
    """A number with real minus signs."""
    return number.replace("-", "−")


def number_cell(number: str, colour: str, size: int, slot: str | None) -> str:
    """A number, aligned at the right. A `slot` is an id under which a page can rewrite it."""
    alarming = "NaN" in number or "inf" in number
    content = text(f"  {minus(number)} ", size, ALARM if alarming else colour, bold=alarming)
    if slot is None:
        return cell(content, align="right")
    return cell(content, align="right", bgcolor="white", id=slot, tooltip=" ")


def numbers_table(grid: Grid, colour: str, size: int = 12, slot: str | None = None) -> str:
    """The cells of a tensor. Their slots are numbered through, row by row."""
    rows = []
    for i, numbers in enumerate(grid.rows):
        row = (
            cell(text(f" {grid.captions[i]}", 11, FAINT), align="left") if grid.captions else ""
        )
        for j, number in enumerate(numbers, i * len(numbers)):
            row += number_cell(number, colour, size, slot and f"{slot}_{j}")
        rows.append(row)
    return table(rows)


def blank_table(grid: Grid) -> str:
    """An empty box to write in for each cell of `grid`."""
    box = cell(" ", border=1, color=BACKWARD, width=52, height=24)
    captions = [cell(text(caption, 11, FAINT), align="left") for caption in grid.captions]
    rows = [box * len(row) for row in grid.rows]
    return table(map(str.__add__, captions or [""] * len(rows), rows), cellspacing=2)


def edge_label(words: str) -> str:
    """What stands beside an arrow, with room around it."""
    padded = " {} ".format(words.replace("\n", " \n "))
    return f"<{table([cell(text(padded, 13, BACKWARD))], cellpadding=4)}>"


def legend(title: str, kinds: Sequence[str], remarks: str, notes: Sequence[str]) -> str:
    """What stands above a picture."""
    keys = [
        cell(text(f" {kind} "), border=1, bgcolor=COLOURS[kind][0], color=COLOURS[kind][1])
        for kind in kinds
    ]
    row = table(["".join(keys) + cell(remarks)], cellspacing=4, cellpadding=2)
    rows = [cell(text(title, 17, bold=True)), cell(table([cell(row)]))]
    rows += [cell(text(note, 12, FAINT), cellpadding=5) for note in notes]
    return f"<{table(rows)}>"
