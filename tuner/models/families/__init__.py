"""The model families that a job can name, one to a module.

To add one, write a module here that defines `FAMILY`, and list it in `FAMILY_NAMES`. It is then
offered as `--model NAME`, tried by `auto`, and tested with the others. `tree.py` is an example.
"""

from importlib import import_module

from tuner.errors import unknown_name
from tuner.models.families.family import Family

AUTO = "auto"
FAMILY_NAMES = (
    "linear",
    "svm",
    "knn",
    "tree",
    "forest",
    "extra_trees",
    "boosting",
    "mlp",
)


def family_named(name: str) -> Family:
    """It is imported on first use, so that the command line starts without scikit-learn."""
    if name not in FAMILY_NAMES:
        raise unknown_name("model", name, [AUTO, *FAMILY_NAMES])
    family: Family = import_module(f"{__name__}.{name}").FAMILY
    return family
