"""Writing an unfitted model as Python source, with the definitions from this package that it needs.

A script thus runs the very code that fitted the job's model, and nothing is written twice.
"""

import ast
import dataclasses
import inspect
import math
import re
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from importlib import import_module

import numpy as np
from sklearn.base import BaseEstimator

from tuner.errors import ConflictError

_WIDTH = 100
_PACKAGE_PREFIX = "tuner."


class SourceWriter:
    """Writes objects as Python expressions, and collects the imports and definitions they need."""

    def __init__(self) -> None:
        self._imports: set[str] = set()
        self._used: dict[str, set[str]] = {}
        """The top-level names that are needed from each module of this package."""
        self._variables: dict[int, str] = {}

    def assignment(self, name: str, values: Sequence[object], indent: int) -> str:
        """Return a line that gives these equal objects a name, which later expressions use."""
        line = f"{' ' * indent}{name} = {self.expression(values[0], indent)}"
        self._variables |= dict.fromkeys(map(id, values), name)
        return line

    def expression(self, value: object, indent: int = 0) -> str:
        """Return an expression that builds the value: a literal, an estimator or a dataclass."""
        if id(value) in self._variables:
            return self._variables[id(value)]
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return f'float("{value}")'
        if isinstance(value, str | int | float | None):
            return repr(value)
        if isinstance(value, np.ndarray):
            self.add_import("import numpy as np")
            return f"np.array({self.expression(value.tolist(), indent)})"
        if isinstance(value, list | tuple):
            ends = "[]" if isinstance(value, list) else ("(", ",)" if len(value) == 1 else ")")
            return self._bracketed(ends[0], [("", item) for item in value], ends[1], indent)
        if isinstance(value, Mapping):
            items = [(f"{self.expression(key)}: ", item) for key, item in value.items()]
            return self._bracketed("{", items, "}", indent)
        if inspect.isclass(value) or inspect.isfunction(value):
            return self.name_of(value)
        arguments = [(f"{name}=", each) for name, each in _arguments(value)]
        return self._bracketed(f"{self.name_of(type(value))}(", arguments, ")", indent)

    def name_of(self, item: Callable[..., object]) -> str:
        """Return the name of a class or function, and note that it must be imported or copied."""
        module, name = item.__module__, item.__qualname__
        if module.startswith(_PACKAGE_PREFIX):
            self._use(module, name)
            return name
        parts = module.split(".")
        for home in (".".join(parts[: end + 1]) for end in range(len(parts))):
            if home != "__main__" and getattr(sys.modules.get(home), name, None) is item:
                self.add_import(f"from {home} import {name}")
                return name
        raise ConflictError(f"A script cannot import {name}. Define it in a module of its own.")

    def add_import(self, line: str) -> None:
        self._imports.add(line)

    def imports(self) -> str:
        """Return the import lines so far, with those of the standard library first."""
        by_module: dict[str, list[str]] = {}
        for line in sorted(self._imports):
            start, found, name = line.partition(" import ")
            by_module.setdefault(start + found, []).append(name)
        groups: dict[bool, list[str]] = {True: [], False: []}
        for start in sorted(by_module, key=lambda each: each.startswith("from")):
            is_standard = start.split()[1].partition(".")[0] in sys.stdlib_module_names
            groups[is_standard].append(start + ", ".join(by_module[start]))
        return "\n\n".join("\n".join(lines) for lines in groups.values() if lines)

    def definitions(self) -> str:
        """Return the source of the copied definitions, each module's after those that it uses."""
        parts, taken = list[str](), set[str]()
        for name in dict.fromkeys(each for start in self._used for each in self._in_order(start)):
            text = _module(name).source_of(self._used[name])
            for repeated in sorted(self._used[name] & taken):  # private, such as _MOST_ROWS
                text = re.sub(rf"\b{repeated}\b", f"{repeated}_{len(parts)}", text)
            taken |= self._used[name]
            parts.append(text)
        return "\n\n\n".join(parts)

    def _bracketed(self, start: str, items: list[tuple[str, object]], end: str, indent: int) -> str:
        texts = [label + self.expression(value, indent + 4) for label, value in items]
        line = start + ", ".join(texts) + end
        if "\n" not in line and indent + len(line) + 12 <= _WIDTH:
            return line
        if all(isinstance(value, float) and not label for label, value in items):
            texts = [
                each[:-1] for each in textwrap.wrap(", ".join(texts) + ",", _WIDTH - indent - 4)
            ]
        rows = "".join(f"{' ' * (indent + 4)}{text},\n" for text in texts)
        return f"{start}\n{rows}{' ' * indent}{end.lstrip(',')}"

    def _use(self, module_name: str, name: str) -> None:
        """Note that a top-level name is needed, and with it all that its definition refers to."""
        module = _module(module_name)
        if imported := module.imports.get(name):
            home, original, line = imported
            if home.startswith(_PACKAGE_PREFIX):
                self._use(home, original)
            else:
                self.add_import(line)
        elif name in module.statements and name not in self._used.setdefault(module_name, set()):
            self._used[module_name].add(name)
            for needed in module.needs(name):
                self._use(module_name, needed)

    def _in_order(self, name: str) -> Iterator[str]:
        for home in dict.fromkeys(home for home, _, _ in _module(name).imports.values()):
            yield from self._in_order(home) if home in self._used else []
        yield name


def _arguments(value: object) -> Iterator[tuple[str, object]]:
    """Yield the constructor arguments of an estimator or dataclass that are not the defaults."""
    if isinstance(value, BaseEstimator):
        given = value.get_params(deep=False)
    elif dataclasses.is_dataclass(value):
        given = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    else:
        raise ConflictError(f"A script cannot make a {type(value).__name__}, which the model has.")
    parameters = inspect.signature(type(value)).parameters
    for name in sorted(given, key=[*parameters, *given].index):
        default = parameters[name].default if name in parameters else inspect.Parameter.empty
        # A required argument may be a whole pipeline, whose `repr` is slow.
        if default is inspect.Parameter.empty or repr(given[name]) != repr(default):
            yield name, given[name]


class _Module:
    """The source of a module of this package, indexed by its top-level names."""

    def __init__(self, name: str) -> None:
        text = inspect.getsource(import_module(name))
        self._lines, body = text.splitlines(), ast.parse(text).body
        self.imports: dict[str, tuple[str, str, str]] = {}
        """For each name: its module, its name there, and the line that imports it."""
        self.statements: dict[str, list[ast.stmt]] = {}
        latest: list[ast.stmt] = []
        for node in body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._add_imports(node)
            elif isinstance(node, ast.Expr):  # the docstring of a constant
                latest.append(node)
            else:
                latest = [node]
                self.statements |= dict.fromkeys(_defined_by(node), latest)

    def needs(self, name: str) -> list[str]:
        """Return the global names that a name's statement reads or defines."""
        statement = self.statements[name][0]
        nodes = [*ast.walk(statement), *_quoted_annotations(statement)]
        own = {node.arg for node in nodes if isinstance(node, ast.arg)}
        own |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        read = {node.id for node in nodes if isinstance(node, ast.Name)} - own
        return sorted(read | {*_defined_by(statement)})

    def source_of(self, names: set[str]) -> str:
        spans = {self._span(self.statements[name]) for name in names}
        text = ""
        for first, last, is_block in sorted(spans):
            gap = "\n\n\n" if is_block or text.endswith("\n") else "\n"
            text = text.rstrip("\n") + gap * bool(text) + "\n".join(self._lines[first - 1 : last])
            text += "\n" * is_block
        return text.rstrip("\n")

    def _span(self, nodes: list[ast.stmt]) -> tuple[int, int, bool]:
        decorators = getattr(nodes[0], "decorator_list", [])
        is_block = isinstance(nodes[0], ast.ClassDef | ast.FunctionDef)
        return [*decorators, nodes[0]][0].lineno, nodes[-1].end_lineno or 0, is_block

    def _add_imports(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            home = (node.module or "") if isinstance(node, ast.ImportFrom) else alias.name
            start = f"from {home} import" if isinstance(node, ast.ImportFrom) else "import"
            self.imports[alias.asname or alias.name] = (
                home,
                alias.name,
                f"{start} {ast.unparse(alias)}",
            )


def _quoted_annotations(statement: ast.stmt) -> Iterator[ast.AST]:
    """Yield the nodes inside annotations that are written as strings, such as "list[Curve]"."""
    for node in ast.walk(statement):
        annotation = getattr(node, "annotation", None) or getattr(node, "returns", None)
        if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
            yield from ast.walk(ast.parse(annotation.value))


def _defined_by(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.ClassDef | ast.FunctionDef):
        return [node.name]
    targets = node.targets if isinstance(node, ast.Assign) else []
    targets = [node.target] if isinstance(node, ast.AnnAssign) else targets
    return [n.id for target in targets for n in ast.walk(target) if isinstance(n, ast.Name)]


_module = cache(_Module)
