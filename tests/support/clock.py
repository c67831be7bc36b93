"""Letting time pass without waiting, so that a test's limits can be too long to reach by chance."""

import threading
import time

import sqlalchemy as sa

from tests.support import wait_for
from tuner.store.database import Database

HOUR = 3600


class Clock:
    """This process's `time.monotonic`, which runs as usual and can also be put forward."""

    def __init__(self):
        self._real, self._skipped = time.monotonic, 0

    def monotonic(self):
        return self._real() + self._skipped

    def skip(self, seconds):
        self._skipped += seconds

    def skip_when(self, condition, seconds):
        """Skip once the condition has come true, while the test's own thread is busy."""

        def wait_and_skip():
            wait_for(condition)
            self.skip(seconds)

        threading.Thread(target=wait_and_skip, daemon=True).start()


def age_leases(db, seconds):
    """Let time pass for the leases of trials, which go by the database's own clock."""
    with Database(db).write() as connection:
        older = sa.text("UPDATE tuner_trials SET lease_until = lease_until - :seconds")
        connection.execute(older, {"seconds": seconds})
