"""What every benchmark shares."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

SHARED = Path(__file__).resolve().parents[2] / "shared"
"""Third-party data that is not part of the project. A benchmark that needs it says so when it is absent."""


class Figure(NamedTuple):
    """A measurement, and a baseline that was measured in the same run."""

    what: str
    value: float
    against: str
    baseline: float
    at_most: float | None = None
    """The target for value / baseline."""
    at_least: float | None = None
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return self.value / self.baseline

    @property
    def holds(self) -> bool:
        return (self.at_least or 0) <= self.ratio <= (self.at_most or float("inf"))


class Run(NamedTuple):
    seconds: float
    peak_mib: int


def seconds(work: Callable[[], object], best_of: int = 1) -> float:
    times = []
    for _ in range(best_of):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def cpu_seconds(work: Callable[[], object]) -> float:
    """Of this process and of those that it waits for. Other work on the machine disturbs it less than the clock."""
    before = sum(os.times()[:4])
    work()
    return sum(os.times()[:4]) - before


def side_by_side(long: Callable[[], Run], short: Callable[[int], Run]) -> tuple[Run, float]:
    """One long process, and the mean seconds of short ones that take turns on another core for as long.

    A shared machine's speed drifts by the minute, and this way both meet the same drift. `short` gets the run's number.
    """
    with ThreadPoolExecutor(1) as pool:
        running, times = pool.submit(long), [short(0).seconds]
        while not running.done():
            times.append(short(len(times)).seconds)
    return running.result(), fmean(times)


def run(*command: object) -> Run:
    """A whole process, with its output thrown away."""
    start = time.perf_counter()
    process = subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Run(time.perf_counter() - start, usage.ru_maxrss // 1024)


def lahar(*arguments: object) -> Run:
    return run(Path(sys.executable).with_name("lahar"), *arguments)
