"""A server for the built site, and Chromium. Nothing here skips: a missing part fails."""

import shutil
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from driver import HERE, PATIENCE, Playground
from playwright.sync_api import sync_playwright

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PROJECTOR = {"viewport": {"width": 1280, "height": 720}}
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.path.endswith("packages.zip"):
            self.server.gate.wait()
            if self.server.broken:
                return self.send_error(404)
        super().do_GET()

    def guess_type(self, path):
        """Like an old host, this one does not know the newer endings."""
        is_new = path.endswith((".mjs", ".wasm"))
        return "application/octet-stream" if is_new else super().guess_type(path)

    def log_message(self, *arguments):
        pass


@contextmanager
def serving():
    """A plain file server, with the site in a subfolder as on a real host."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=HERE)) as server:
        server.asked, server.gate, server.broken = [], threading.Event(), False
        server.url = f"http://127.0.0.1:{server.server_port}/site/"
        server.gate.set()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.gate.set()
        server.shutdown()


@pytest.fixture(scope="session")
def server():
    assert (HERE / "site/main.js").exists(), "Build the site first: npm run build"
    with serving() as server:
        yield server


@pytest.fixture
def other_server():
    with serving() as server:
        yield server


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "These tests need chromium on the PATH."
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=OFFLINE)


@contextmanager
def visiting(browser, url, device):
    """A new visitor. A script error in the page, or a reply from another server, fails."""
    with browser.new_context(**device) as context:
        context.set_default_timeout(PATIENCE)
        page, problems = context.new_page(), []
        own = (url.partition("/site/")[0], "blob:", "data:")
        page.on("pageerror", problems.append)
        page.on("dialog", lambda dialog: dialog.accept())
        context.on("response", lambda r: r.url.startswith(own) or problems.append(r.url))
        page.goto(url)
        yield Playground(page)
        assert not problems


@pytest.fixture(scope="session")
def app(browser, server):
    """One page for most tests, since Python takes seconds to load. Links reset it."""
    with visiting(browser, server.url, PROJECTOR) as app:
        yield app


@pytest.fixture
def visit(browser):
    return lambda url, phone=False: visiting(browser, url, PHONE if phone else PROJECTOR)
