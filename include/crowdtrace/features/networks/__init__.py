"""Who amplifies whom: link graphs of accounts, from stored interactions."""

from typing import TYPE_CHECKING

from crowdtrace.core.features import lazy_exports

if TYPE_CHECKING:
    from crowdtrace.features.networks.commands import COMMANDS
    from crowdtrace.features.networks.options import NetworkOptions
    from crowdtrace.features.networks.stages import STAGES
else:
    __getattr__ = lazy_exports(__name__)
