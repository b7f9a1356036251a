"""Starts the Chromium on PATH. The benchmark of the teaching page uses it too."""

import os
import shutil
from contextlib import closing, contextmanager

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = "--disable-background-networking --disable-component-update --disable-sync --disable-quic"


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    root = hasattr(os, "geteuid") and os.geteuid() == 0  # Chromium's sandbox refuses root
    arguments = [*OFFLINE.split(), "--disable-gpu", "--no-first-run"]
    with sync_playwright() as driver:
        options = {"executable_path": CHROMIUM, "args": arguments, "chromium_sandbox": not root}
        with closing(driver.chromium.launch(**options)) as browser:
            yield browser
