"""Remake the images of the manual and the README, by running the code on their pages.

An image is the file of the same name that its page's code saves. For a saved walk-through page,
it is a screenshot, which needs chromium. Run `python docs/make_pictures.py [page.md ...]`.
"""

import contextlib
import re
import shutil
import sys
import tempfile
from pathlib import Path

DOCS = Path(__file__).resolve().parent
SCREENSHOTS = {"walk_through.png": ("walk.html", "#backward-4")}
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def screenshot(image, page_file, address):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page = browser.new_page(viewport={"width": 1100, "height": 620}, offline=True)
        page.goto(Path(page_file).resolve().as_uri() + address)
        page.screenshot(path=image)


def remake(page):
    """Run the Python blocks of `page` in an empty folder, and copy the images that it shows."""
    text = page.read_text("utf-8")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        namespace = {"__name__": "__main__"}
        for block in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
            exec(block, namespace)
        for image in re.findall(r"images/([\w.-]+)", text):
            if image in SCREENSHOTS:
                screenshot(image, *SCREENSHOTS[image])
            if Path(image).exists():
                shutil.copy(image, DOCS / "images" / image)
                print("made", image)
            else:
                print(f"{page.name} shows {image}, but its code does not save that file")


if __name__ == "__main__":
    for page in sys.argv[1:] or [DOCS / "pictures.md", DOCS / "plots.md"]:
        remake(Path(page).resolve())
