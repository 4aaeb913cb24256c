"""Remake the images of pictures.md and the README. The screenshot needs chromium."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import tinygrad_edu as te
from tinygrad_edu import Tensor, datasets, nn

IMAGES = Path(__file__).parent / "images"
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def network():
    weights = [[[1.2, -0.8, 0.5], [0.9, 1.1, -1.4]], [[1.5], [-0.7], [0.9]]]
    model = nn.MLP.from_weights(weights, [[-0.3, 0.4, 0.2], [0.6]], "tanh", "sigmoid")
    X, t = datasets.xor()
    y = model(X)
    E = nn.squared_error(y, t)
    E.backward()
    title = "One backward pass: a 2-3-1 network on the four XOR points"
    te.draw(E, IMAGES / "network.png", names=locals(), title=title)


def deep_network():
    rng = np.random.default_rng(0)
    model = nn.MLP([8] * 50 + [1], "sigmoid", seed=0)
    loss = nn.mse(model(rng.normal(size=(16, 8))), rng.normal(size=16))
    loss.backward()
    te.draw(loss, IMAGES / "deep_network.png")


def shared_input():
    x = Tensor(2.0, requires_grad=True, name="x")
    y = Tensor(-3.0, requires_grad=True, name="y")
    return (x * y + x) ** 2


def expression():
    loss = shared_input()
    loss.backward()
    te.draw(loss, IMAGES / "expression.png")


def walk_through():
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        path = Path(folder) / "walk.html"
        te.explain(shared_input(), path)
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page = browser.new_page(viewport={"width": 1000, "height": 540}, offline=True)
        page.goto(path.as_uri())
        page.fill("#slider", "8")
        page.locator("#slider").blur()
        page.screenshot(path=IMAGES / "walk_through.png")


if __name__ == "__main__":
    network()
    deep_network()
    expression()
    walk_through()
