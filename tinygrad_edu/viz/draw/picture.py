"""A Graphviz graph, and the one place where it is laid out."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import graphviz

PNG_DPI = 144  # sharp on a projector


def graphviz_layout(source: str, format: str, engine: str) -> Any:
    """Render DOT with the Graphviz in pygraphviz's wheel, or else with the system's."""
    try:
        import pygraphviz
    except (ImportError, OSError) as cause:
        try:
            return graphviz.pipe(engine, format, source.encode())
        except (OSError, graphviz.ExecutableNotFound):
            raise RuntimeError(
                f"Rendering needs Graphviz, but pygraphviz did not load ({cause}) and there is "
                "no `dot` on the PATH. Install Graphviz with `apt install graphviz`, `brew "
                "install graphviz` or `winget install graphviz`, or run `pip install "
                "'pygraphviz>=2'`. The picture's .source, and .dot files, work without it."
            ) from None
    return pygraphviz.AGraph(string=source).draw(format=format, prog=engine)


layout: Callable[[str, str, str], Any] = graphviz_layout


def use_layout(function: Callable[[str, str, str], bytes | str] | None) -> None:
    """Let `function(dot_source, format, engine)` render all pictures and pages from now on.

    It returns the picture as bytes or text. None goes back to the default.
    """
    global layout
    layout = function or graphviz_layout


class Picture(graphviz.Digraph):  # type: ignore[misc]
    """A `graphviz.Digraph` that renders without a system install of Graphviz."""

    def pipe(self, format: Any = None, *, encoding: Any = None, **options: Any) -> Any:
        """The rendered picture, as bytes; as text if given an `encoding`."""
        format, picture = format or self.format, self.copy()
        if format == "png":
            picture.graph_attr.setdefault("dpi", str(PNG_DPI))
        data = layout(picture.source, format, options.get("engine") or self.engine)
        data = data.encode() if isinstance(data, str) else data
        return data if encoding is None else data.decode(encoding)

    def _render(self, engine: str, format: str, source: str, **options: Any) -> str:
        """What the inherited `render` and `view` call, once they have saved the source."""
        path = Path(options.get("outfile") or f"{source}.{format}")
        path.write_bytes(self.pipe(format, engine=engine))
        return str(path)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Save the picture as SVG, PNG, PDF or DOT, by the ending of `path`."""
        rendered = {format: partial(self.pipe, format) for format in ("svg", "png", "pdf")}
        save(path, **rendered, dot=lambda: self.source, gv=lambda: self.source)


def save(path: str | os.PathLike[str], **formats: Callable[[], bytes | str]) -> None:
    """Write a file. The ending of `path` chooses which of the `formats` makes its content."""
    if (ending := Path(path).suffix[1:].lower()) not in formats:
        raise ValueError(f"{os.fspath(path)!r} must end in one of: .{', .'.join(formats)}.")
    data = formats[ending]()
    Path(path).expanduser().write_bytes(data.encode() if isinstance(data, str) else data)
