"""Sphinx settings. Build with: sphinx-build -W docs docs/_build"""

import sys
from pathlib import Path

import tinygrad_edu

sys.path.insert(0, str(Path(__file__).parent))

project = "tinygrad_edu"
release = tinygrad_edu.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "op_table"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
exclude_patterns = ["_build", "playground"]
default_role = "literal"  # `x` in a docstring is code, as in Markdown
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_preserve_defaults = True  # dtype=np.float64, and not the repr of the class
napoleon_use_ivar = True
strip_signature_backslash = True  # makes napoleon keep the last underscore of `coef_`
add_module_names = False
html_theme = "furo"
html_title = f"{project} {release}"
