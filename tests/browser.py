"""Chromium, for the tests of the server's page and of the reports."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

DESKTOP, PHONE = 1280, 390
_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]

# The elements that reach past the screen, or past a box that cuts them off.
_CLIPPED = """() => [...document.querySelectorAll("body *")].filter(element => {
    const box = element.getBoundingClientRect(), chart = element.ownerSVGElement?.getBoundingClientRect();
    const passes = edges => box.width && (box.left < edges.left - 1 || box.right > edges.right + 1);
    if (chart) return element.tagName === "text" && passes(chart);
    const scrolls = element.tagName === "SECTION" && element.scrollWidth > element.clientWidth + 1;
    return scrolls || passes({ left: 0, right: innerWidth });
}).map(element => `${element.tagName}: ${element.textContent.trim().slice(0, 60)}`)"""

# The controls that cancel a key, so that nobody could type in them or leave them. `fill` presses no keys.
_DEAF = """() => [...document.querySelectorAll("input, select, textarea, button, a")].filter(control => {
    const press = key => new KeyboardEvent("keydown", { key, bubbles: true, cancelable: true });
    return !control.dispatchEvent(press("1")) || !control.dispatchEvent(press("Tab"));
}).map(control => control.outerHTML)"""

expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS)


@contextmanager
def opened(browser, url, width=DESKTOP):
    """A page, which must run with no error of script, load nothing from elsewhere, and heed the keyboard."""
    page, errors, asked = browser.new_page(viewport={"width": width, "height": 900}), [], []
    page.on("pageerror", errors.append)
    page.on("request", lambda request: asked.append(request.url))
    page.goto(url)
    yield page
    assert page.evaluate(_DEAF) == []
    page.close()
    assert not errors
    assert all(address.removeprefix("blob:").startswith(url) for address in asked)


def clipped(page):
    return page.evaluate(_CLIPPED)
