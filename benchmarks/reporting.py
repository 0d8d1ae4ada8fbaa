"""The report's size, and how it answers a key, at 1,000 and 10,000 jobs."""

import shutil
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import Page, sync_playwright

from benchmarks.harness import Figure, lahar, seconds
from benchmarks.history import write_history

EVENTS_PER_JOB = 25


def press(page: Page, keys: str) -> None:
    for key in keys:
        page.keyboard.press(key)
        page.wait_for_selector("body[data-ready=yes]")


def seconds_per_key(chromium: str, file: Path) -> float:
    flags = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=flags).new_page(offline=True)
        page.goto(file.as_uri())
        page.wait_for_selector("body[data-ready=yes]")
        keys = "++n-j0"
        return seconds(partial(press, page, keys), best_of=3) / len(keys)


def figures() -> Iterator[Figure]:
    with TemporaryDirectory() as folder:
        small, large = (Path(folder, f"{jobs}.html") for jobs in (1000, 10_000))
        for page in small, large:
            log = write_history(page.with_suffix(".db"), int(page.stem) * EVENTS_PER_JOB)
            lahar("report", page, "--log", log)
        yield Figure("Report of 10,000 jobs", large.stat().st_size / 1e6, "the limit", 10, at_most=1, unit="MB")
        if chromium := shutil.which("chromium"):
            redraws = [seconds_per_key(chromium, page) for page in (large, small)]
            yield Figure("A key's redraw, 10,000 jobs", redraws[0], "1,000 jobs", redraws[1])
        else:
            print("Redrawing was not measured: chromium is not on PATH.", file=sys.stderr)
