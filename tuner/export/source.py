"""Writing values as Python source, and copying the definitions from this package that they need."""

import ast
import dataclasses
import inspect
import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from importlib import import_module

import numpy as np
from sklearn.pipeline import Pipeline, make_pipeline

from tuner.errors import ConflictError

_WIDTH, _MOST_ITEMS = 100, 30
_PACKAGE_PREFIX = "tuner."
_CALLED_BY_SCIKIT_LEARN = {"fit", "fit_transform", "transform", "predict", "predict_proba"}


class Code(str):
    """Text that is written as source, and not as a string. It must never be a user's."""


class SourceWriter:
    """Writes objects as Python expressions, and notes where each name in them comes from."""

    def __init__(self, aside: dict[str, object] | None = None) -> None:
        self._aside = aside
        """If it is given, a long list among a call's arguments is put here, under a name."""
        self.homes: dict[str, str] = {}
        """The module of each class and function that an expression has named."""
        self.lists: dict[str, list[str]] = {}
        """An expression refers to these lists by their names."""

    def expression(self, value: object, indent: int = 0, taken: int = 0) -> str:
        """Return an expression that builds a literal, an estimator or a dataclass.

        It goes on a line that has this `indent`, after `taken` further characters.
        """
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, Code):
            return value
        if isinstance(value, float) and not math.isfinite(value):
            return f'float("{value}")'
        if isinstance(value, str | int | float | None):
            return repr(value)
        if isinstance(value, np.ndarray):
            return f"np.array({self.expression(value.tolist(), indent, taken + 10)})"
        if inspect.isclass(value) or inspect.isroutine(value):
            return self.name_of(value)
        if isinstance(value, list | tuple):
            for name, words in self.lists.items():
                if repr(value) == repr(words):
                    return name
            ends = (
                ("[", "]") if isinstance(value, list) else ("(", ",)" if len(value) == 1 else ")")
            )
            items = [("", item) for item in value]
        elif isinstance(value, Mapping):
            ends, items = ("{", "}"), [(f"{self.expression(k)}: ", v) for k, v in value.items()]
        elif isinstance(value, Pipeline) and _is_usual(value):
            ends, items = (
                (f"{self.name_of(make_pipeline)}(", ")"),
                [("", s) for _, s in value.steps],
            )
        else:
            ends, items = (
                (f"{self.name_of(type(value))}(", ")"),
                [self._short(*a) for a in _arguments(value)],
            )
        texts = [label + self.expression(item, indent + 4, len(label)) for label, item in items]
        return bracketed(ends[0], texts, ends[1], indent, taken)

    def _short(self, keyword: str, value: object) -> tuple[str, object]:
        is_long = isinstance(value, list | tuple) and len(value) > _MOST_ITEMS
        if self._aside is None or not is_long or value in self.lists.values():
            return keyword, value
        number = 1 + sum(name[-1].isdigit() for name in self._aside)
        name = f"{keyword[:-1].upper() or 'COLUMNS'}_{number}"
        self._aside[name] = value
        return keyword, Code(name)

    def name_of(self, item: Callable[..., object]) -> str:
        """Return the name of a class or function, and note the shortest way to import it."""
        name, parts = item.__qualname__, str(item.__module__).split(".")
        homes = [".".join(parts[: end + 1]) for end in range(len(parts))]
        for home in homes[-1:] if parts[0] == "tuner" else homes:
            if home != "__main__" and getattr(sys.modules.get(home), name, None) is item:
                self.homes[name] = home
                return name
        raise ConflictError(f"A script cannot import {name}. Define it in a module of its own.")


def bracketed(start: str, texts: list[str], end: str, indent: int = 0, taken: int = 0) -> str:
    """Join items on one line or else on few, where a call or a long item has a line of its own."""
    line = start + ", ".join(texts) + end
    if "\n" not in line and indent + taken + len(line) < _WIDTH:
        return line
    rows, is_open = list[str](), False
    for text in texts:
        is_plain = "\n" not in text and not text.endswith(")")
        if is_open and is_plain and len(rows[-1]) + len(text) + 2 <= _WIDTH:
            rows[-1] += f" {text},"
        else:
            rows.append(f"{' ' * (indent + 4)}{text},")
        is_open = is_plain
    return "\n".join([start, *rows, " " * indent + end.lstrip(",")])


def _is_usual(pipeline: Pipeline) -> bool:
    """Return whether `make_pipeline` makes the same of its steps."""
    names = [type(step).__name__.lower() for _, step in pipeline.steps]
    return type(pipeline) is Pipeline and names == list(pipeline.named_steps)


def _arguments(value: object) -> Iterator[tuple[str, object]]:
    """Yield the constructor's arguments that are not the defaults, each after its keyword."""
    if dataclasses.is_dataclass(value):
        given = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif hasattr(value, "get_params"):
        given = value.get_params(deep=False)
    else:
        raise ConflictError(f"A script cannot make a {type(value).__name__}, which the model has.")
    parameters = inspect.signature(type(value)).parameters
    order = [*parameters, *given]
    for name in sorted(given, key=order.index):
        default = parameters[name].default if name in parameters else None
        if default is inspect.Parameter.empty and name == order[0] in ("estimator", "columns"):
            yield "", given[name]
        elif repr(given[name]) != repr(default):
            yield f"{name}=", given[name]


def import_lines(homes: Mapping[str, str], lines: Iterable[str] = ()) -> str:
    """Return these `lines` and the imports of these names, with the standard library's first."""
    by_module: dict[str, list[str]] = {}
    for line in sorted({*lines, *(f"from {home} import {name}" for name, home in homes.items())}):
        start, found, name = line.partition(" import ")
        by_module.setdefault(start + found, []).append(name)
    groups: dict[bool, list[str]] = {True: [], False: []}
    for start in sorted(by_module, key=lambda each: each.startswith("from")):
        is_standard = start.split()[1].partition(".")[0] in sys.stdlib_module_names
        groups[is_standard].append(start + ", ".join(by_module[start]))
    return "\n\n".join("\n".join(group) for group in groups.values() if group)


def copied(homes: Mapping[str, str], caller: str) -> tuple[set[str], str]:
    """Return the import lines and the source of these definitions, with all that they refer to.

    A method is left out unless the `caller`'s source or the copied source has a use for its name.
    """
    methods, before = {*_CALLED_BY_SCIKIT_LEARN, *_attributes(caller)}, set[str]()
    while methods != before:
        imports, texts = set[str](), dict[tuple[str, str], str]()
        waiting = [(home, name) for name, home in homes.items()]
        while waiting:
            home, name = waiting.pop()
            module = _module(home)
            if imported := module.imports.get(name):
                if imported[0].startswith(_PACKAGE_PREFIX):
                    waiting.append(imported[:2])
                else:
                    imports.add(imported[2])
            elif name in module.statements and (home, name) not in texts:
                texts[home, name] = text = module.source_of(name, methods)
                waiting += [(home, each) for each in globals_of(text)]
        before, methods = methods, methods.union(*map(_attributes, texts.values()))
    parts, taken = list[str](), set[str]()
    for home in dict.fromkeys(each for start, _ in sorted(texts) for each in _in_order(start)):
        names = [name for name in _module(home).statements if (home, name) in texts]
        text = "\n".join(dict.fromkeys(texts[home, name] for name in names))
        for repeated in sorted(taken.intersection(names)):  # private, such as _MOST_ROWS
            text = re.sub(rf"\b{repeated}\b", f"{repeated}_{len(parts)}", text)
        taken.update(names)
        parts.append(text)
    return imports, re.sub(r"\n{4,}", "\n\n\n", "\n\n\n".join(parts)).strip()


@cache
def _in_order(name: str) -> list[str]:
    """List a module of this package after all those that it imports from."""
    homes = [home for home, _, _ in _module(name).imports.values()]
    earlier = (
        each for home in homes if home.startswith(_PACKAGE_PREFIX) for each in _in_order(home)
    )
    return [*dict.fromkeys(earlier), name]


def _attributes(source: str) -> set[str]:
    return {node.attr for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute)}


def globals_of(source: str) -> set[str]:
    """Return the names that some source reads but does not set."""
    nodes = list(ast.walk(ast.parse(source)))
    own = {node.arg for node in nodes if isinstance(node, ast.arg)}
    own |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    return {node.id for node in nodes if isinstance(node, ast.Name)} - own


class _Module:
    """The source of a module of this package, indexed by its top-level names."""

    def __init__(self, name: str) -> None:
        # The type of a field would bring in every class that its list may hold.
        text = re.sub(
            r"(?m)^(    \w+: list)\[.* \| .*\]", r"\1", inspect.getsource(import_module(name))
        )
        self._lines = re.sub(r"  # (type|noqa): .*", "", text).splitlines()
        self.imports: dict[str, tuple[str, str, str]] = {}
        """For each name: its module, its name there, and the line that imports it."""
        self.statements: dict[str, list[ast.stmt]] = {}
        latest: list[ast.stmt] = []
        for node in ast.parse(text).body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._add_imports(node)
            elif isinstance(node, ast.Expr):  # the docstring of a constant
                latest.append(node)
            else:
                latest = [node]
                self.statements |= dict.fromkeys(_defined_by(node), latest)

    def source_of(self, name: str, methods: set[str]) -> str:
        """Return the statement that defines a name. Of a class's methods, it keeps only these."""
        nodes = self.statements[name]
        numbers = {number for node in nodes for number in _lines_of(node)}
        for node in nodes[0].body if isinstance(nodes[0], ast.ClassDef) else []:
            if (
                isinstance(node, ast.FunctionDef)
                and node.name not in methods
                and "__" not in node.name
            ):
                numbers -= set(_lines_of(node))
        text = "\n".join(self._lines[number - 1] for number in sorted(numbers))
        text = re.sub(r"\n{3,}", "\n\n", text).rstrip()
        return f"\n\n{text}\n\n" if isinstance(nodes[0], ast.ClassDef | ast.FunctionDef) else text

    def _add_imports(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            home = (node.module or "") if isinstance(node, ast.ImportFrom) else alias.name
            start = f"from {home} import" if isinstance(node, ast.ImportFrom) else "import"
            self.imports[alias.asname or alias.name] = (
                home,
                alias.name,
                f"{start} {ast.unparse(alias)}",
            )


def _lines_of(node: ast.stmt) -> range:
    first = [*getattr(node, "decorator_list", []), node][0]
    return range(first.lineno, (node.end_lineno or 0) + 1)


def _defined_by(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.ClassDef | ast.FunctionDef):
        return [node.name]
    targets = node.targets if isinstance(node, ast.Assign) else []
    targets = [node.target] if isinstance(node, ast.AnnAssign) else targets
    return [n.id for target in targets for n in ast.walk(target) if isinstance(n, ast.Name)]


_module = cache(_Module)
