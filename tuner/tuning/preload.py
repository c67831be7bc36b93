"""Importing this loads all that a table's fits will need, which a worker does while it waits."""

import tuner.tuning.job  # noqa: F401
from tuner.models.boosted_trees import why_unavailable
from tuner.models.families import FAMILY_NAMES, family_named

why_unavailable()
for name in FAMILY_NAMES:
    family_named(name)
