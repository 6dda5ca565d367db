"""Keeping only the newest evaluation of each study and night, in whatever order batches arrive."""

from crowdtrace.pipeline.batch import Batch
from crowdtrace.store.sql import Connection
from crowdtrace.store.tables import STUDY_KEY, TABLES


def drop_superseded(con: Connection, batch: Batch) -> None:
    night, study, newest = con.execute(
        f"SELECT night, study, batch_id FROM evaluations SEMI JOIN {batch.rows('evaluations')} "
        "USING (night, study)"
    ).fetchall()[0]
    for table in TABLES.values():
        if table.key[:2] == STUDY_KEY:
            con.execute(
                f"DELETE FROM {table.schema}.{table.name} WHERE night = ? AND study = ? AND batch_id != ?",
                [night, study, newest],
            )
