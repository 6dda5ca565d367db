"""Running a study from the browser: its sources, its uploads, and the runs that collect them."""

from typing import TYPE_CHECKING

from crowdtrace.core.features import lazy_exports

if TYPE_CHECKING:
    from crowdtrace.features.sources.diagnosis import diagnose_source
    from crowdtrace.features.sources.first_visit import home_is_empty
    from crowdtrace.features.sources.pages import PAGES
else:
    __getattr__ = lazy_exports(__name__)
