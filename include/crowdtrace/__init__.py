"""Crowdtrace. Only the names in `__all__` are public."""

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.core.features import register
from crowdtrace.features import FEATURES
from crowdtrace.notebooks import graph, query

__all__ = ["CrowdtraceError", "graph", "query"]

register(f"crowdtrace.features.{name}" for name in FEATURES)
# These engines offer their sections of the settings, or their tables, in the same way.
register(["crowdtrace.alerts.settings", "crowdtrace.maintenance.settings", "crowdtrace.pipeline.tables"])
