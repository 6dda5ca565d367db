"""The verdicts in a batch, read from its own folder, as the store has none of them while it is held."""

from dataclasses import dataclass

from crowdtrace.core.errors import DamagedBatchError
from crowdtrace.core.home import Home
from crowdtrace.features.deletions.pages.archive import with_posts
from crowdtrace.pipeline.batch import Batch
from crowdtrace.store.connection import reading
from crowdtrace.store.sql import records
from crowdtrace.web.toolkit.hiding import open_evidence
from crowdtrace.web.toolkit.paging import Paged, Row, read_page


@dataclass(frozen=True)
class Verdicts:
    listed: Paged
    # How many there are of each cause and certainty, reposts aside.
    kinds: list[Row]
    # Per account, or for the source, how many posts were missing, with a verdict or still without.
    losses: list[Row]


def read_verdicts(home: Home, batch: Row, page: int, reveal: bool) -> Verdicts | None:
    if batch["stage"] != "verdicts":
        return None
    staged = Batch(home, batch["batch_id"])
    if not staged.plan_file("losses").exists():
        return None
    try:
        staged.verify()
    except DamagedBatchError:
        return None
    with staged.connect() as con:
        order = "first_missing_at, account_id, post_id, episode"
        listed = read_page(con, "FROM verdicts", order, {}, page, 15)
        kinds = records(
            con,
            """SELECT cause, certainty, count(*) AS posts FROM verdicts WHERE original_id IS NULL
            GROUP BY ALL ORDER BY posts DESC, cause, certainty""",
        )
        losses = records(con, "FROM planned_losses")
    with reading(home) as con:
        listed.rows = open_evidence(con, with_posts(con, listed.rows, reveal), reveal)
    return Verdicts(listed, kinds, losses)
