"""Imports run one way, type-only ones and those inside functions included."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import tinygrad_edu

ROOT = Path(tinygrad_edu.__file__).parent
LEVELS = [
    "core",
    "console expressions extras paper",
    "tensor",
    "ops",
    "transforms",
    "optim datasets linalg",
    "compiler",
    "nn",
    "models",
    "testing viz plot",
    "exercises",
]
LEVEL = {name: i for i, names in enumerate(LEVELS) for name in names.split()}


def file_of(path):
    return next(
        p for p in (path.with_suffix(".py"), path / "__init__.py", None) if not p or p.exists()
    )


def imports_of(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level:
            module = file.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for name in node.names:
                yield file_of(module / name.name) or file_of(module)


IMPORTS = {file: set(imports_of(file)) for file in ROOT.rglob("*.py")}


def level(file):
    return LEVEL.get(file.relative_to(ROOT).parts[0].removesuffix(".py"), len(LEVELS))


def test_no_import_runs_upward():
    upward = [(a, b) for a, used in IMPORTS.items() for b in used if level(b) > level(a)]
    assert not upward


def test_no_import_runs_in_a_circle():
    assert len(list(TopologicalSorter(IMPORTS).static_order())) == len(IMPORTS)
