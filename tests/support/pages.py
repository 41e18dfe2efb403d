"""Reads an HTML report, as it was written or as Chromium lays it out."""

import os
from contextlib import contextmanager
from html.parser import HTMLParser
from pathlib import Path

from tests.support.needs import program

MARKUP = '"><img src=x><script>1</script>{{7*7}}[/red]:smile:'
WIDTHS = (1280, 390)  # a laptop and a phone


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name.endswith(("src", "href"))]

    def handle_data(self, data):
        self.text += data

    def is_inert(self):
        """It runs nothing, and refers to nothing but its own parts."""
        runs = {"script", "img", "link"} & set(self.tags)
        return not runs and all(link.startswith("#") for link in self.links)


@contextmanager
def chromium():
    """Playwright's handle on the installed Chromium. Until it is closed, this thread cannot run asyncio."""
    from playwright.sync_api import sync_playwright

    path = program("chromium")
    with sync_playwright() as driver, driver.chromium.launch(executable_path=path) as browser:
        yield browser


def layout_faults(browser, html, name="page"):
    """What makes `html` hard to read at each of WIDTHS, with every fold open. See layout_faults.js.

    Set RAG_PIPELINE_TEST_SCREENSHOTS to a folder to get NAME-WIDTH.png there.
    """
    faults = []
    with browser.new_page() as tab:
        tab.on("request", lambda request: faults.append(f"it fetches {request.url}"))
        tab.route("**", lambda route: route.abort())
        tab.set_content(html)
        for width in WIDTHS:
            faults += faults_at(tab, width, name)
    return faults


def faults_at(tab, width, name):
    """The same for a page that is open already."""
    tab.set_viewport_size({"width": width, "height": 800})
    if folder := os.environ.get("RAG_PIPELINE_TEST_SCREENSHOTS"):
        tab.screenshot(path=Path(folder, f"{name}-{width}.png"), full_page=True)
    script = Path(__file__).with_name("layout_faults.js").read_text(encoding="utf-8")
    return [f"at {width} px, {fault}" for fault in dict.fromkeys(tab.evaluate(script))]


def in_chromium(file):
    with chromium() as browser, browser.new_page() as tab:
        tab.goto(file.as_uri())
        return Page(tab.content())
