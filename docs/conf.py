"""Sphinx settings. Build with: sphinx-build -W docs docs/_build"""

import re
import sys
from pathlib import Path

import tinygrad_edu

sys.path.insert(0, str(Path(__file__).parent))

project = "tinygrad_edu"
release = tinygrad_edu.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "op_table"]
exclude_patterns = ["_build", "playground"]
myst_heading_anchors = 3
smartquotes_action = "D"  # dashes only: "relu" keeps its quotes, so that it can be pasted

html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False

default_role = "literal"  # `x` in a docstring is code, as in Markdown
add_module_names = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_preserve_defaults = True  # shows dtype=np.float64, and not the repr of the class
autodoc_inherit_docstrings = False  # or each layer would repeat the text of Module.forward
napoleon_custom_sections = [("Attributes", "params_style")]  # allows "coef_, intercept_: ..."
strip_signature_backslash = True  # keeps the last underscore of `coef_`


def tidy_signature(app, kind, name, function, options, signature, result):
    """Hide the arguments that exist only to answer PyTorch's keywords with an error."""
    return signature and re.sub(r"(, )?\*\*(others|rest|more)\b", "", signature), result


def setup(app):
    app.connect("autodoc-process-signature", tidy_signature)
