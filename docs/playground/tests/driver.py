"""Use the playground as a person does."""

import base64
import itertools
import json
import os
import subprocess
import sys
import zlib
from pathlib import Path

from playwright.sync_api import expect

HERE = Path(__file__).resolve().parents[1]
PATIENCE = 120_000  # ms; the tests wait for events, never for a time
expect.set_options(timeout=PATIENCE)
serial = itertools.count()  # makes each link differ from the one before


def link(tab, **state):
    packed = zlib.compress(json.dumps(state | {"serial": next(serial)}).encode(), wbits=-15)
    return f"#{tab}={base64.urlsafe_b64encode(packed).decode().rstrip('=')}"


def python(*arguments, cwd):
    """Run the machine's own Python, with this checkout's library."""
    env = os.environ | {"PYTHONPATH": str(HERE.parents[1]), "PYTHONUTF8": "1"}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, encoding="utf-8")


def number(text):
    return float(text.replace("−", "-").replace(",", ""))


class Playground:
    def __init__(self, page):
        self.page, self.main = page, page.locator("main:visible")
        self.alert, self.counter = self.main.get_by_role("alert"), self.main.locator(".counter")
        self.editor = self.main.locator(".source .cm-content")
        self.output = self.main.locator(".output")

    def follow(self, address):
        """Open a link in the page that is already loaded."""
        self.page.evaluate(
            """hash => new Promise(done => {
                addEventListener("hashchange", () => setTimeout(done), {once: true});
                location.hash = hash;
            })""",
            address[address.index("#") :],
        )

    def train(self, **settings):
        self.follow(link("train", **settings))
        self.settle()

    def settle(self):
        """Wait until the Train tab shows the result of all that was asked."""
        expect(self.page.locator("main.train")).to_have_attribute("aria-busy", "false")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def press(self, name, times=1):
        for _ in range(times):
            self.button(name).click()

    def field(self, label):
        return self.main.get_by_label(label, exact=True)

    def enter(self, label, text):
        self.field(label).fill(text)
        self.field(label).press("Enter")
        self.settle()

    def download(self, button):
        with self.page.expect_download() as download:
            self.press(button)
        return download.value.path()

    def exported(self):
        """Run "As Python" outside the browser. Return the numbers that it prints, by name."""
        self.press("As Python")
        file = self.download("Download")
        self.press("Close")
        run = python(file, cwd=file.parent)
        assert run.returncode == 0, run.stderr
        lines = (line.rpartition(" ") for line in run.stdout.splitlines())
        return {name: value for name, _, value in lines}

    def share(self):
        self.press("Share")
        address = self.page.get_by_label("Link", exact=True).input_value()
        self.press("Close")
        return address

    def load(self, contents):
        contents = contents.encode() if isinstance(contents, str) else contents
        file = {"name": "table.csv", "mimeType": "text/csv", "buffer": contents}
        picker = self.main.locator("[type=file]")
        picker.set_input_files(file)
        expect(picker).to_have_value("")  # the page empties it when the file is read
        self.settle()

    def settings(self):
        """The settings of the Train tab, from its link."""
        packed = base64.urlsafe_b64decode(self.share().partition("=")[2] + "==")
        return json.loads(zlib.decompress(packed, wbits=-15))

    def write(self, text):
        self.editor.click()
        self.page.keyboard.press("ControlOrMeta+a")
        self.page.keyboard.insert_text(text)

    def run(self, code=None):
        """Run a program of the Code tab to its end, and return the text of its output."""
        if code is not None:
            self.follow(link("code", code=code))
        self.press("Run")
        expect(self.output.get_by_text("Finished.").or_(self.alert)).to_be_visible()
        return self.output.inner_text()

    def fits(self):
        """Whether the page needs no scrolling to the side."""
        width = self.page.evaluate("document.documentElement.scrollWidth")
        return width <= self.page.viewport_size["width"]
