"""All that is printed goes through here, so that names from logs stay text."""

import json
import os
import shlex
import sys
import textwrap
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal, TextIO, TypeAlias

import typer

if TYPE_CHECKING:
    from rich.progress import Progress

Tone: TypeAlias = Literal["plain", "strong", "faint", "bad", "warning", "good"]

_STYLES: dict[Tone, Callable[[str], str]] = {
    "plain": str,
    "strong": lambda text: typer.style(text, bold=True),
    "faint": lambda text: typer.style(text, dim=True),
    "bad": lambda text: typer.style(text, fg="red", bold=True),
    "warning": lambda text: typer.style(text, fg="yellow"),
    "good": lambda text: typer.style(text, fg="green"),
}
_PATIENCE_SECONDS = 0.5
_bars: list["Progress"] = []
_drawing = threading.RLock()
_moved_at = 0.0


def visible(text: str) -> str:
    """Escape codes, newlines and direction overrides, spelt out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(text: str = "", tone: Tone = "plain", indent: int = 0) -> None:
    """One line of prose. A terminal gets it wrapped; a pipe gets it whole."""
    text, margin = visible(text), " " * indent
    if sys.stdout.isatty() and text:
        width = max(os.get_terminal_size().columns or 100, 40)
        text = textwrap.fill(
            text,
            width,
            initial_indent=margin,
            subsequent_indent=margin + "  ",
            break_long_words=False,
            break_on_hyphens=False,
        )
    elif text:
        text = margin + text
    _write(sys.stdout, text, tone)


def suggest(*words: str, lead: str = "Next: ", indent: int = 0) -> None:
    """A command that is safe to paste, whatever its words hold. It is never wrapped."""
    _write(sys.stdout, " " * indent + visible(lead + shlex.join(words)), "faint")


def table(header: Sequence[str], rows: Iterable[Sequence[object]], indent: int = 0) -> None:
    """Columns as kubectl prints them: never cut short, so that grep and awk work.

    tabulate takes some twenty times as long for each row, and a table may have a row for every pod.
    """
    cells = [list(header), *([visible("-" if cell is None else str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        _write(sys.stdout, " " * indent + line.rstrip(), "plain" if number else "strong")


def print_json(value: object) -> None:
    from pydantic_core import to_jsonable_python

    _write(sys.stdout, json.dumps(to_jsonable_python(value), indent=2 if sys.stdout.isatty() else None), "plain")


def print_json_list(items: Iterable[object]) -> None:
    """One JSON list, an item to a line, without holding it all in memory."""
    _clear_bars()
    opening = "["
    for item in items:
        sys.stdout.write(f"{opening}\n{json.dumps(item)}")
        opening = ","
    sys.stdout.write("[]\n" if opening == "[" else "\n]\n")


def warn(text: str) -> None:
    _write(sys.stderr, f"warning: {visible(text)}", "warning")


def complain(text: str, command: str | None = None) -> None:
    _write(sys.stderr, f"error: {visible(text)}", "bad")
    if command:
        _write(sys.stderr, f"  {visible(command)}", "plain")


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """A callback taking the amount done and the total. The bar appears on a terminal, once the work proves long.

    rich's own bar would appear at once, and loading it would slow the start of every command.
    """
    started: float | None = None
    bar: Progress | None = None

    def update(done: int, total: int) -> None:
        global _moved_at
        nonlocal started, bar
        _moved_at = time.monotonic()
        started = started or _moved_at
        if time.monotonic() - started < _PATIENCE_SECONDS or not sys.stderr.isatty():
            return
        if bar not in _bars or bar is None:
            bar = _start_bar(label)
        bar.update(bar.task_ids[0], completed=done, total=total or None)

    try:
        yield update
    finally:
        _clear_bars()


@contextmanager
def working(label: str) -> Iterator[None]:
    """For work that prints nothing and cannot tell how far it is. Its bar shows whenever no other is moving."""
    is_over = threading.Event()

    def show() -> None:
        bar = None
        while not is_over.wait(2 * _PATIENCE_SECONDS):
            if bar not in _bars and time.monotonic() - _moved_at > 2 * _PATIENCE_SECONDS and sys.stderr.isatty():
                bar = _start_bar(label)

    (thread := threading.Thread(target=show, daemon=True)).start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()
        _clear_bars()


def _start_bar(label: str) -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False)
    bar.add_task(label, total=None)
    with _drawing:
        _clear_bars()
        bar.start()
        _bars.append(bar)
    return bar


def _clear_bars() -> None:
    with _drawing:
        while _bars:
            _bars.pop().stop()


def _write(stream: TextIO, text: str, tone: Tone) -> None:
    _clear_bars()
    if stream.isatty() and not os.environ.get("NO_COLOR"):
        text = _STYLES[tone](text)
    encoding = stream.encoding or "utf-8"
    stream.write(text.encode(encoding, "backslashreplace").decode(encoding) + "\n")
