"""A Graphviz graph that renders without a system install of Graphviz."""

import os
from pathlib import Path
from typing import Any

import graphviz

FORMATS = (".svg", ".png", ".pdf", ".dot", ".gv")
PNG_DPI = 144  # sharp on a projector


class Picture(graphviz.Digraph):  # type: ignore[misc]
    """A `graphviz.Digraph` that is laid out by the Graphviz in pygraphviz's wheel."""

    def pipe(
        self, format: str | None = None, *args: Any, encoding: str | None = None, **options: Any
    ) -> Any:
        """The rendered picture, as bytes; as text if given an `encoding`."""
        format = format or self.format
        sharpened = self.copy()
        sharpened.graph_attr.setdefault("dpi", str(PNG_DPI))
        source = (sharpened if format == "png" else self).source
        engine = options.pop("engine", None) or self.engine
        try:
            import pygraphviz
        except (ImportError, OSError) as cause:
            try:
                system = graphviz.Source(source, engine=engine)
                return system.pipe(format, *args, encoding=encoding, **options)
            except graphviz.ExecutableNotFound:
                raise no_graphviz(cause) from None
        data = pygraphviz.AGraph(string=source).draw(format=format, prog=engine)
        return data if encoding is None else data.decode(encoding)

    def _render(self, engine: str, format: str, source: str, **options: Any) -> str:
        """What the inherited `render` and `view` call, once they have saved the source."""
        path = Path(options.get("outfile") or f"{source}.{format}")
        path.write_bytes(self.pipe(format, engine=engine))
        return str(path)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Save the picture as SVG, PNG, PDF or DOT, by the ending of `path`."""
        ending = ending_of(path, FORMATS)
        is_source = ending in (".dot", ".gv")
        data = self.source.encode() if is_source else self.pipe(ending[1:])
        Path(path).expanduser().write_bytes(data)


def ending_of(path: str | os.PathLike[str], known: tuple[str, ...]) -> str:
    """The ending of `path`, which must be a `known` one."""
    ending = Path(path).suffix.lower()
    if ending not in known:
        raise ValueError(
            f"The ending of {os.fspath(path)!r} chooses the format. "
            f"Use one of: {', '.join(known)}."
        )
    return ending


def no_graphviz(cause: Exception) -> RuntimeError:
    """The error for a machine on which nothing can lay out a graph."""
    return RuntimeError(
        f"Rendering needs Graphviz, but pygraphviz did not load ({cause}) and there is no "
        "`dot` on the PATH. Run `pip install 'pygraphviz>=2'`, or install Graphviz itself: "
        "`apt install graphviz`, `brew install graphviz` or `winget install graphviz`. "
        "The picture's .source, and saving it as .dot, work without it."
    )
