"""Telling the user how a stage is going, on standard error."""

import sys
import time
from collections.abc import Callable
from datetime import timedelta

TERMINAL_SECONDS = 0.2
LOG_SECONDS = 10.0
"""Least time between two updates, on a terminal and in a log."""

type Observer = Callable[[str, float], None]
"""Also hears each logged update: its line of text, and the share of the stage that is done."""


def say(message: str) -> None:
    """Print a line of progress."""
    print(("\r\x1b[K" if sys.stderr.isatty() else "") + message, file=sys.stderr, flush=True)


class Progress:
    """A count of finished items, shown with its rate and the time left."""

    def __init__(self, name: str, unit: str, total: int, observer: Observer | None = None) -> None:
        self._name, self._unit, self._total, self._observer = name, unit, total, observer
        self._done = 0
        self._started = self._drawn = time.monotonic()
        self._logged = self._started - LOG_SECONDS

    def advance(self, count: int) -> None:
        self._done += count
        now, finished = time.monotonic(), self._done >= self._total
        elapsed = max(now - self._started, 1e-6)
        rate = self._done / elapsed
        line = f"{self._name}: {self._done:,}/{self._total:,} {self._unit}, {rate:,.1f} {self._unit}/s, "
        left = timedelta(seconds=round((self._total - self._done) / max(rate, 1e-6)))
        line += f"done in {elapsed:.1f} s" if finished else f"{left} left"

        due = finished or now - self._logged >= LOG_SECONDS
        if finished or (due and not sys.stderr.isatty()):
            say(line)
        elif sys.stderr.isatty() and now - self._drawn >= TERMINAL_SECONDS:
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)
            self._drawn = now
        if due:
            self._logged = now
            if self._observer:
                self._observer(line, self._done / self._total)
