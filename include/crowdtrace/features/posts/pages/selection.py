"""Which posts a page is about: by source, account, attribute and date."""

from typing import Any

from crowdtrace.core.settings import Period
from crowdtrace.features.posts.pages.groups import OF_ATTRIBUTE, read_attribute_choices
from crowdtrace.features.posts.stages import PlatformStage
from crowdtrace.pipeline.stage import all_stages
from crowdtrace.store.sql import Connection
from crowdtrace.web.toolkit.context import Parameters
from crowdtrace.web.toolkit.paging import matching

OF_SOURCE = """
    batch_id IN (SELECT batch_id FROM batches WHERE stage = 'import' AND lower(source) = lower($source))
    OR EXISTS (
        FROM source_accounts named WHERE lower(source) = lower($source)
            AND named.platform = posts.platform AND named.account_id = posts.account_id
    )"""
OF_ACCOUNT = """account_id IN (
    SELECT account_id FROM accounts
    WHERE account_id = trim($account) OR lower(ltrim(handle, '@')) = lower(ltrim(trim($account), '@'))
)"""
# To join USING (platform, account_id).
ACCOUNT_NAMES = """(
    SELECT platform, account_id, coalesce(handle, account_id) AS name, follower_count,
        coalesce(simulated, false) AS simulated
    FROM accounts LEFT JOIN batches USING (batch_id)
)"""

_SOURCE_STAGES = [name for name, stage in all_stages().items() if isinstance(stage, PlatformStage)]
# The other stages name their batches after a collection, a graph or a study.
SOURCE_BATCHES = f"(FROM batches WHERE stage IN {(*_SOURCE_STAGES, 'import')})"


class Selection(Parameters, Period, extra="ignore"):
    source: str | None = None
    account: str | None = None
    # NAME=VALUE, of a column of the accounts file.
    attribute: str | None = None


def accounts_chosen(con: Connection, selection: Selection) -> str | None:
    """SQL for the accounts whose gaps bear on an export, with or without posts. None stands for all."""
    conditions = {"source": OF_SOURCE, "account": OF_ACCOUNT, "attribute": OF_ATTRIBUTE}
    condition, parameters = matching(conditions, dict(selection))
    if not parameters:
        return None
    con.execute(
        f"""CREATE TEMP TABLE exported_accounts AS SELECT DISTINCT platform, account_id FROM (
            SELECT platform, account_id, batch_id FROM posts
            UNION SELECT platform, account_id, NULL FROM source_accounts
        ) AS posts WHERE {condition}""",
        parameters,
    )
    return "FROM exported_accounts"


def read_choices(con: Connection) -> dict[str, Any]:
    """What the filters offer. Any other account can be typed."""
    queries = {
        "sources": f"""SELECT DISTINCT source FROM {SOURCE_BATCHES}
            WHERE state IN ('published', 'released') ORDER BY 1""",
        "accounts": "SELECT coalesce(handle, account_id) FROM accounts WHERE opted_out IS NOT true "
        "ORDER BY follower_count DESC, 1 LIMIT 200",
    }
    choices = {name: [row[0] for row in con.execute(query).fetchall()] for name, query in queries.items()}
    return {**choices, "attributes": read_attribute_choices(con)}
