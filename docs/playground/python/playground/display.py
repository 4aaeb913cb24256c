"""Turn what the library returns into something that the page can show."""

import graphviz


def shown(thing):
    """A picture, a page or text. The page trusts none of the three."""
    if isinstance(thing, graphviz.Digraph | graphviz.Graph):
        return {"kind": "picture", "text": thing.pipe(format="svg", encoding="utf-8")}
    if type(thing).__module__.startswith("tinygrad_edu.") and hasattr(type(thing), "html"):
        return {"kind": "page", "text": thing.html()}
    return {"kind": "text", "text": f"{thing!r}\n"}
