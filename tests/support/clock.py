"""A clock for the service that moves only when a test says so."""

import itertools
import time

TICK = 1e-6


class Clock:
    def __init__(self):
        self.reset()

    def reset(self):
        """Stand still at the present. Each reading is still a little later than the last, as a real clock's is."""
        self._start = time.time()
        self._readings = itertools.count()
        self._skipped = 0
        self._running_since = None

    def advance(self, seconds):
        self._skipped += seconds

    def run(self):
        """Keep real time from here on, for a test in which the service itself must wait, as it does before a retry."""
        if self._running_since is None:
            self._running_since = time.monotonic()

    def __call__(self):
        ran = 0 if self._running_since is None else time.monotonic() - self._running_since
        return self._start + next(self._readings) * TICK + self._skipped + ran
