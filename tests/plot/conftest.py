import os
import shutil

import pytest

from thalweg import plot


@pytest.fixture(scope="module")
def browser():
    path = (
        os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    )
    if not path:
        pytest.skip("no Chromium was found on PATH or in $CHROMIUM")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=path, args=["--disable-background-networking"]
        )
        yield chromium
        chromium.close()


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page, or the report of a subject. It must raise no error and fetch nothing."""
    pages, complaints = [], []

    def open_page(subject, size=(1024, 768), *, touch=False, **options):
        is_file = isinstance(subject, os.PathLike)
        file = subject if is_file else plot.report(subject, tmp_path / "page.html", **options)
        page = browser.new_page(viewport={"width": size[0], "height": size[1]}, has_touch=touch)
        pages.append(page)
        page.on("console", lambda line: line.type == "error" and complaints.append(line.text))
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("dialog", lambda dialog: complaints.append(dialog.message))
        page.on("request", lambda r: r.url == file.as_uri() or complaints.append(r.url))
        page.goto(file.as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield open_page
    for page in pages:
        page.close()
    assert complaints == []
