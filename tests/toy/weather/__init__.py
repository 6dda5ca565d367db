"""A toy feature, which stores made-up temperatures."""

from typing import TYPE_CHECKING

from crowdtrace.core.features import lazy_exports

if TYPE_CHECKING:
    from crowdtrace.features.weather.stages import COMMANDS, STAGES, TABLES, WeatherOptions
else:
    __getattr__ = lazy_exports(__name__)
