"""The one entry from worker.js."""

import json
import pkgutil

from page import layout
from pyodide.ffi import to_js

from tinygrad_edu.viz import use_layout


def svg_only(dot, format, engine):
    if format != "svg":
        raise ValueError(f"This page makes pictures as .svg, not as .{format}.")
    return layout(dot, format, engine)


def call(name, args):
    """Call a function such as "train.start". The reply has its result, or its error."""
    try:
        function = pkgutil.resolve_name(f"playground.{name}")
        return to_js({"result": function(*json.loads(args))})
    except Exception as error:
        return to_js({"error": f"{type(error).__name__}: {error}"})


use_layout(svg_only)
