import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_VISIT = """(address) => {
  document.activeElement.blur();
  scrollTo(0, 0);
  history.pushState(null, "", address);
  dispatchEvent(new HashChangeEvent("hashchange"));
}"""
_IN_SIGHT = """(element) => {
  const box = element.getBoundingClientRect();
  const top = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
  const cover = top?.closest("#explanation, #controls, .axis");
  return box.height > 0 && top !== null && (!cover || cover.contains(element));
}"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    if not chromium:
        (pytest.fail if os.environ.get("LAHAR_REQUIRE_SERVERS") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


class Reader:
    """Someone who has a report open."""

    def __init__(self, page):
        self.page = page

    def settled(self):
        self.page.wait_for_selector("body[data-ready=yes]")
        return self

    def text(self, selector):
        return self.settled().page.inner_text(selector)

    def jobs(self):
        return [label.split()[0] for label in self.settled().page.locator(".labels button").all_inner_texts()]

    def view(self):
        return self.text("aside"), self.jobs(), self.page.locator(".ticks time").all_text_contents()

    def press(self, key):
        self.page.keyboard.press(key)
        return self.settled()

    def click(self, element):
        """With the mouse, wherever it is drawn: the chart's own layer lies on top of its marks."""
        element.scroll_into_view_if_needed()
        box = element.bounding_box()
        self.page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        return self.settled()

    def visit(self, address="#run=0", width=1440):
        """As by a link, without the cost of loading the page again."""
        self.page.set_viewport_size({"width": width, "height": 800})
        self.page.evaluate(_VISIT, address)
        return self.settled()

    def back(self):
        self.page.evaluate("new Promise((done) => { addEventListener('hashchange', done); history.back(); })")
        return self.settled()

    def follow(self, where, text):
        self.page.locator(where).get_by_role("button", name=text).first.click()
        return self.settled()

    def search(self, text):
        self.page.fill("#search", text)
        return self.settled()

    def sees(self, selector):
        """Whether its middle is in the window, with nothing that stays in place lying over it."""
        return self.settled().page.locator(selector).first.evaluate(_IN_SIGHT)

    def eviction_marks(self):
        return self.settled().page.locator(".traceevictions .point")

    def bars(self, state):
        colour = self.settled().page.evaluate(
            "(name) => Object.assign(new Option().style, {color: colour(name)}).color", state
        )
        return self.page.locator(f'.barlayer .point path[style*="fill: {colour}"]')


@pytest.fixture(scope="module")
def reading(browser):
    @contextmanager
    def reading(place, address="", **options):
        """Of a file, or of the URL of a server on loopback. The page may ask for nothing else."""
        is_file, faults = not isinstance(place, str), []
        allowed = ("blob:", "file:" if is_file else place)
        with browser.new_context(viewport={"width": 1440, "height": 1000}, offline=is_file, **options) as context:
            page = context.new_page()
            page.set_default_timeout(120_000)
            page.on("pageerror", faults.append)
            page.on("dialog", faults.append)
            page.on("console", lambda message: _is_fault(message) and faults.append(message.text))
            page.on("request", lambda request: request.url.startswith(allowed) or faults.append(request.url))
            page.goto((place.as_uri() if is_file else place) + address)
            yield Reader(page).settled()
        assert faults == []

    return reading


def _is_fault(message):
    """A server may be busy or gone."""
    return message.type == "error" and not any(code in message.text for code in ("503", "ERR_CONNECTION"))
