"""The time that a run has used, across pauses and resumes."""

import time


class Clock:
    """A stopwatch that runs from a run's first trial to its end, and goes on if it is resumed."""

    def __init__(self) -> None:
        self._spent = 0.0
        self._zero: float | None = None
        """The monotonic time at which it would have read zero, or None while it is stopped."""

    @property
    def seconds(self) -> float:
        running = 0.0 if self._zero is None else time.monotonic() - self._zero
        return max(running, self._spent)

    def start(self) -> None:
        """Start the clock, unless it is running already."""
        self._zero = self._zero or time.monotonic() - self._spent

    def stop(self) -> None:
        self._spent, self._zero = self.seconds, None

    def catch_up(self, seconds: float) -> None:
        """Advance to the run's stored time, which other processes may have added to."""
        self._spent = max(self._spent, seconds)
