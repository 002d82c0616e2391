"""Reads a leaderboard's page: what it holds, and what a browser makes of it."""

import gzip
import json
import re
import shutil
from base64 import b64decode
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


def scenarios_in(html):
    packed = re.search(r'<script id="content"[^>]*>([^<]*)', html)[1]
    return json.loads(gzip.decompress(b64decode(packed)))


def views_in(html):
    return [view for one in scenarios_in(html) for own in one["boards"] for view in own["views"]]


def text_of(path):
    """Of any of a leaderboard's documents."""
    text = path.read_text()
    return json.dumps(scenarios_in(text), ensure_ascii=False) if path.suffix == ".html" else text


@contextmanager
def chromium():
    if not (found := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("The page needs chromium on PATH.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=found, args=QUIET)
        yield browser
        browser.close()


@contextmanager
def opened(browser, path, width=1280, height=900):
    """It must ask for nothing else, and log no error."""
    page = browser.new_page(offline=True, viewport={"width": width, "height": height})
    asked, problems = set(), []
    page.on("request", lambda request: asked.add(request.url.partition("#")[0]))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("console", lambda message: problems.append(message.text))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    page.goto(path.as_uri())
    page.wait_for_selector("main:visible")
    yield page
    page.close()
    assert (asked, problems) == ({path.as_uri()}, [])
