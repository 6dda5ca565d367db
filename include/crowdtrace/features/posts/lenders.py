"""Finding the owner of a source that `--save-as` wrote before saved files named one."""

import json
import logging

from crowdtrace.core.home import Home
from crowdtrace.store.connection import reading
from crowdtrace.store.sql import scalar

log = logging.getLogger(__name__)

# A source that has once run with `budget_of`, and lacks it now, was given a budget of its own by the user.
_SAVED_WITH = """
SELECT arg_min(parameters, created_at) FILTER (json_exists(parameters, 'save_as')) FROM batches
WHERE lower(source) = lower(?) AND stage IN ('harvest', 'crawl')
HAVING NOT bool_or(json_exists(parameters, '$.settings.budget_of'))
"""


def record_budget_owners(home: Home) -> None:
    """The report of a source's first batch names its owner. A source whose cap was edited keeps its own."""
    names = {source.name.casefold(): source.name for source in home.settings.sources}
    for source in home.settings.sources:
        if source.budget_of or not home.saved_file(source.name).exists():
            continue
        with reading(home) as con:
            first_run = json.loads(scalar(con, _SAVED_WITH, [source.name]) or "{}")
        owner = names.get(first_run.get("source", "").casefold(), source.name)
        if owner != source.name and first_run["settings"].get("requests_per_day") == source.requests_per_day:
            home.set_budget_owner(source.name, owner)
            log.info("%s was saved from %s, and shares its daily budget from now on.", source.name, owner)
