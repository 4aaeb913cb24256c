"""Run a program of the Code tab, and send its output to the page as it appears."""

import ast
import contextlib
import io
import linecache
import sys
import tempfile
import traceback
import types
import warnings
from pathlib import Path

from page import send  # registered by worker.js
from tqdm import tqdm

from .display import shown

MOST_CHARACTERS, MOST_PICTURES = 200_000, 30
FILE_KINDS = {".svg": "picture", ".html": "page"}

tqdm.monitor_interval = 0  # its monitor is a thread, and Pyodide has none


class Output(io.TextIOBase):
    """The program's `sys.stdout`. It has limits, so an endless loop cannot flood the page."""

    encoding = "utf-8"

    def __init__(self):
        self.characters, self.pictures, self.last = 0, [], None

    def write(self, text):
        room = MOST_CHARACTERS - self.characters
        self.characters += len(text)
        if room >= 0:
            note = f"\n[Only the first {MOST_CHARACTERS:,} characters are shown.]\n"
            send({"kind": "text", "text": text[:room] + note * (len(text) > room)})
        return len(text)

    def picture(self, item):
        """Show a picture or a page."""
        self.pictures.append(item)
        if len(self.pictures) <= MOST_PICTURES:
            send(item)
        elif len(self.pictures) == MOST_PICTURES + 1:
            self.write(f"[Only the first {MOST_PICTURES} pictures are shown.]\n")

    def display(self, *things):
        """As in a notebook."""
        for item in map(shown, things):
            self.write(item["text"]) if item["kind"] == "text" else self.picture(item)

    def expression(self, value):
        """Python calls this with the value of each expression that is a line by itself."""
        self.last = value
        if type(value).__module__.startswith(("tinygrad_edu.viz", "graphviz")):
            self.last = self.display(value)

    def files(self, folder):
        """Show the pictures and pages that the program saved."""
        for file in sorted(Path(folder).iterdir()):
            if file.suffix in FILE_KINDS:
                item = {
                    "kind": FILE_KINDS[file.suffix],
                    "text": file.read_text("utf-8", "replace"),
                }
                if item not in self.pictures:
                    self.picture(item)


def run(source):
    """Run `source` as a script in an empty folder. Return its error and line, if it has one."""
    output = sys.stdout = sys.stderr = Output()
    sys.displayhook, sys.stdin = output.expression, io.StringIO()
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    main.display = output.display
    linecache.cache["main.py"] = (len(source), None, source.splitlines(True), "main.py")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        try:
            lines = ast.parse(source, "main.py").body
            with warnings.catch_warnings():
                exec(compile(ast.Interactive(lines), "main.py", "single"), vars(main))
            if lines and isinstance(lines[-1], ast.Expr) and output.last is not None:
                output.display(output.last)
        except BaseException as error:
            return None if isinstance(error, SystemExit) and not error.code else report(error)
        finally:
            output.files(folder)


def report(error):
    """The error, with only the program's own lines of the traceback."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == "main.py"]
    line = frames[-1].lineno if frames else getattr(error, "lineno", None)
    places = [f"Line {frame.lineno}: {frame.line}\n" for frame in frames[-5:]]
    message = "".join(traceback.format_exception_only(error))
    if isinstance(error, ImportError):
        message += "This page has NumPy, Hypothesis and tinygrad_edu, and no other packages."
    return {"line": line, "text": "".join(places) + message}
