"""Pack the page's Python into two archives. build.js runs this file in Pyodide.

The modules that the library imports also get their bytecode, so the browser need not compile
them at each visit.
"""

import json
import pkgutil
import py_compile
import shutil
import site
import sys
from contextlib import suppress
from importlib import import_module, invalidate_caches
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

HERE = Path("/project/docs/playground")
PACKAGES, STDLIB = Path(site.getsitepackages()[0]), Path("/stdlib")
UNUSED = ("tests/**", "f2py/**", "*.pyi", "*.a", "*.h")


def unpack():
    """Gather the wheels, the library and the page's own package in one folder."""
    for wheel in (HERE / "node_modules/.wheels").iterdir():
        ZipFile(wheel).extractall(PACKAGES)
    for package in (Path("/project/tinygrad_edu"), HERE / "python/playground"):
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(package, PACKAGES / package.name, ignore=ignore)
    archive = next(path for path in sys.path if path.endswith(".zip"))
    ZipFile(archive).extractall(STDLIB)
    return archive


def compile_imported(stdlib_archive):
    """Write the bytecode of every module that has been imported."""
    options = {"invalidation_mode": py_compile.PycInvalidationMode.UNCHECKED_HASH}
    for module in list(sys.modules.values()):
        file = getattr(module, "__file__", None) or ""
        copy = Path(file.replace(stdlib_archive, str(STDLIB)))
        if copy.suffix == ".py" and copy.is_relative_to(PACKAGES):
            py_compile.compile(file, **options)
        elif copy.suffix == ".py" and copy.is_relative_to(STDLIB):
            py_compile.compile(copy, f"{copy}c", file, **options)  # where zipimport looks


def pack(folder, name):
    """Write `folder` as an archive of the site."""
    with ZipFile(HERE / "site/python" / name, "w", ZIP_DEFLATED) as archive:
        for file in sorted(folder.rglob("*")):
            if file.is_file() and not any(file.full_match(f"/**/{p}") for p in UNUSED):
                archive.write(file, file.relative_to(folder))


stdlib_archive = unpack()
invalidate_caches()
for package in ("tinygrad_edu", "playground"):
    for found in pkgutil.walk_packages([str(PACKAGES / package)], f"{package}."):
        if not found.name.endswith("__main__"):
            with suppress(ImportError):  # it needs the page, or an optional library
                import_module(found.name)
import_module("numpy.random")
compile_imported(stdlib_archive)
pack(PACKAGES, "packages.zip")
pack(STDLIB, "python_stdlib.zip")
json.dumps(import_module("tinygrad_edu.plot.style").COLOURS)  # the result, for build.js
