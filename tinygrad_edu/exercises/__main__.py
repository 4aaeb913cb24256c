"""Write starter files and their tests into a folder. Files that exist stay as they are."""

import argparse
import runpy
from pathlib import Path

from ..console import printable
from .exercise import homework_files
from .grading import explain

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m tinygrad_edu.exercises", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", default=[], help="some tracks or exercises")
    parser.add_argument("--add", type=Path, metavar="FILE", help="a teacher's own exercises")
    options = parser.parse_args()
    folder, own = options.folder, {}
    try:
        if options.add:  # pytest runs conftest.py before the tests, which adds them there too
            own["conftest.py"] = options.add.read_text("utf-8-sig")
            runpy.run_path(str(options.add))
        files = homework_files(options.only) | own
        new = [name for name in files if not (folder / name).exists()]
        for name in new:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(files[name], "utf-8")
    except Exception as error:
        parser.error(explain(error))
    print(f"Wrote {len(new)} files, and kept {len(files) - len(new)} that were already there.")
    print(printable(f"Start with {folder / 'README.md'}. Grade: pytest {folder}"))
    if own and (copy := folder / "conftest.py").read_text("utf-8-sig") != own["conftest.py"]:
        parser.error(f"The tests use {copy}, which was kept. Copy {options.add} over it.")
