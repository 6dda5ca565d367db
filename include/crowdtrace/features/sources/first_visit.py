"""Whether a visitor has nothing to look at yet, and so begins on the Sources page."""

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.core.home import Home
from crowdtrace.store.connection import reading
from crowdtrace.store.sql import scalar

_HOLDS_DATA = "SELECT EXISTS (FROM posts) OR EXISTS (FROM graphs) OR EXISTS (FROM collections)"


def home_is_empty() -> bool:
    """False also where that cannot be told at once. The page that opens then says what is wrong."""
    try:
        if (home := Home.find()).settings.sources:
            return False
        with reading(home, wait_seconds=2) as con:
            return not scalar(con, _HOLDS_DATA)
    except CrowdtraceError:
        return False
