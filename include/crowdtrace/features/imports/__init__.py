"""Importing users' own files."""

from typing import TYPE_CHECKING

from crowdtrace.core.features import lazy_exports

if TYPE_CHECKING:
    from crowdtrace.features.imports.commands import COMMANDS
    from crowdtrace.features.imports.stages import STAGES
    from crowdtrace.features.imports.tables import TABLES
else:
    __getattr__ = lazy_exports(__name__)
