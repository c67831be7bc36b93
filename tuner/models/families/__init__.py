"""The model families that a job can name, one to a module.

To add one, write a module here that defines `FAMILY`, and list it in `FAMILY_NAMES`. It is then
offered as `--model NAME`, tried by `auto`, and tested with the others. `tree.py` is an example.
Other packages add theirs through the entry-point group `tuner.families`.
"""

from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import find_spec

from tuner.errors import InputError, unknown_name
from tuner.models.families.family import Family
from tuner.utils.plugins import load_plugin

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
GLM = "glm"
"""The family that `auto` adds for a deviance, which suits counts and amounts."""
OPTIONAL_NAMES = "xgboost", "catboost"
"""Each of these families needs the package of its name, and is used only when it is asked for."""


def plugin_names() -> list[str]:
    """Return the names of the families that other packages add.

    One with the name of a built-in family is ignored, so that a stored job keeps its meaning.
    """
    names = {each.name for each in entry_points(group="tuner.families")}
    return sorted(names - {AUTO, GLM, *FAMILY_NAMES, *OPTIONAL_NAMES})


def installed_names() -> list[str]:
    """Return the name of every family that can be used here."""
    return [*FAMILY_NAMES, GLM, *filter(find_spec, OPTIONAL_NAMES), *plugin_names()]


@cache
def family_named(name: str) -> Family:
    """Import and return a family. Until then, the command line runs without scikit-learn."""
    if name in OPTIONAL_NAMES and not find_spec(name):
        raise InputError(f"The model {name!r} needs its package: pip install {name}")
    if name in (*FAMILY_NAMES, GLM, *OPTIONAL_NAMES):
        family: Family = import_module(f"{__name__}.{name}").FAMILY
        return family
    if name not in plugin_names():
        from tuner.models.families import scikit_learn

        if name not in scikit_learn.estimators():
            names = [AUTO, *installed_names(), *scikit_learn.estimators()]
            raise unknown_name("model", name, names)
        return scikit_learn.family_of(name)
    entry = entry_points(group="tuner.families")[name]
    loaded = load_plugin(entry, "model")
    if not isinstance(loaded, Family):
        raise InputError(f"The model {name!r} must be a tuner.Family, and {entry.value} is not.")
    return loaded


def family_or_own(name: str, own: Family | None) -> Family:
    """Return the user's `own` family if it has this name, or else the installed one that has."""
    return own if own and name == own.name else family_named(name)
