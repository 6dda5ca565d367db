"""Importing Great Expectations, which takes longer than most audits."""

from importlib import import_module
from types import ModuleType


def import_great_expectations() -> None:
    """Over a third of the time would go on scipy.stats, so that is imported when an expectation calls it."""
    stats = ModuleType("scipy.stats")
    vars(stats)["__getattr__"] = lambda name: getattr(import_module("scipy.stats"), name)
    vars(import_module("scipy")).setdefault("stats", stats)
    import_module("great_expectations")
