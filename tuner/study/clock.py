"""The time that a run has used, across pauses and resumes."""

import time


class Clock:
    """It runs from a run's first trial to its end, and goes on from there if the run does."""

    def __init__(self) -> None:
        self._spent = 0.0
        self._zero: float | None = None
        """When it would have read zero, while it runs."""

    @property
    def seconds(self) -> float:
        running = 0.0 if self._zero is None else time.monotonic() - self._zero
        return max(running, self._spent)

    def start(self) -> None:
        """It may be running already."""
        self._zero = self._zero or time.monotonic() - self._spent

    def stop(self) -> None:
        self._spent, self._zero = self.seconds, None

    def catch_up(self, seconds: float) -> None:
        """With the time that is stored for the run, which other processes may have added to."""
        self._spent = max(self._spent, seconds)
