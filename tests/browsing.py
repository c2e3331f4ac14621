"""A real browser for the tests of the HTML pages. `conftest.py` makes its fixtures known."""

import shutil

import pytest

PHONE = {"viewport": {"width": 390, "height": 760}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def browser():
    """One for a module: Playwright keeps threads and an event loop, which tests of forks mind."""
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("needs Chromium on the PATH")
    from playwright.sync_api import sync_playwright

    flags = ["--enable-unsafe-swiftshader", "--disable-background-networking", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def visit(browser):
    """`visit(file, **settings)` opens a page offline, with the settings of a Playwright context.

    The test fails if the page asks for anything but itself, logs an error or opens a dialog.
    """
    contexts, problems = [], []

    def open_page(file, **settings):
        settings = {"viewport": {"width": 1100, "height": 700}} | settings
        contexts.append(browser.new_context(offline=True, **settings))
        page, own = contexts[-1].new_page(), (file.as_uri(), "about:", "data:", "blob:")
        page.on("request", lambda sent: sent.url.startswith(own) or problems.append(sent.url))
        page.on("console", lambda line: line.type == "error" and problems.append(line.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", answer)
        page.goto(file.as_uri())
        return page

    def answer(dialog):
        if dialog.type != "beforeunload":
            problems.append(dialog.message)
        dialog.accept()

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []
