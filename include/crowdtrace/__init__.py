"""Crowdtrace. These names are public, and every module is private."""

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.notebooks import graph, query

__all__ = ["CrowdtraceError", "graph", "query"]
