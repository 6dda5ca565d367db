"""What the features offer. The engines ask for it here, and so import no feature."""

import ast
import sys
from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module
from inspect import getsource
from typing import Any

_packages: list[str] = []


def register(packages: Iterable[str]) -> None:
    _packages.extend(packages)


def registered() -> tuple[str, ...]:
    return tuple(_packages)


@cache
def offered(name: str) -> tuple[Any, ...]:
    """The items of every feature's export with this name, such as STAGES, in the order of the features."""
    return tuple(item for package in _packages for item in getattr(import_module(package), name, ()))


def lazy_exports(package: str) -> Callable[[str], Any]:
    """A `__getattr__` that makes, at first use, the imports that the package lists under TYPE_CHECKING."""
    modules = {
        name.name: statement.module
        for statement in ast.walk(ast.parse(getsource(sys.modules[package])))
        if isinstance(statement, ast.ImportFrom) and statement.module
        for name in statement.names
    }

    def load(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"{package} does not export {name}")
        try:
            return getattr(import_module(modules[name]), name)
        except AttributeError as error:
            # `offered` would take it for a feature that offers none, and silently leave the feature out.
            raise ImportError(f"{package} cannot load {name}: {error}") from error

    return load
