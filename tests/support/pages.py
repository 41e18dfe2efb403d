"""Reads an HTML report, as it was written or as Chromium shows it."""

import os
import subprocess
from html.parser import HTMLParser

from tests.support.needs import program

MARKUP = '"><img src=x><script>1</script>{{7*7}}[/red]:smile:'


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


def in_chromium(file):
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync" + " --no-sandbox" * (os.geteuid() == 0)
    browser = [program("chromium"), *flags.split(), f"--user-data-dir={file.with_name('profile')}"]
    result = subprocess.run([*browser, "--dump-dom", file.as_uri()], capture_output=True, encoding="utf-8")
    return Page(result.stdout)
