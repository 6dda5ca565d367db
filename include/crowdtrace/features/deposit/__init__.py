"""One file of a study's data for a journal or a repository."""

from typing import TYPE_CHECKING

from crowdtrace.core.features import lazy_exports

if TYPE_CHECKING:
    from crowdtrace.features.deposit.commands import COMMANDS
    from crowdtrace.features.deposit.pages import PAGES
else:
    __getattr__ = lazy_exports(__name__)
