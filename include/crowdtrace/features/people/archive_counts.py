"""Counting once what an archive's readers left out, though each day of a backfill reads the whole file."""

from crowdtrace.pipeline.batch import Batch
from crowdtrace.store.sql import Connection, path_literal, scalar

OUTSIDE_THE_DATES = "captured outside the dates"
ALREADY_STORED = "already in the collection"
# The plan file in which a backfill's day gives, per file, the counts that every other day has too.
WHOLE_FILE_COUNTS = "whole_file_counts"


def drop_repeated_counts(con: Connection, batch: Batch) -> None:
    """Take out of the batch's report what a published batch has counted of the same files.

    Call it before the batch's rows are merged. Its audit has judged all of the damage.
    """
    own = {"batch": batch.id}
    con.execute(
        f"""CREATE TEMP TABLE read_before AS
        SELECT location, batch_id, json_exists(parameters, 'day') AS in_backfill FROM archive_files
        SEMI JOIN {batch.rows("archive_files")} USING (collection, location, sha256)
        JOIN batches USING (batch_id)"""
    )
    listed_before = """batch_id = $batch AND (location, reason) IN (
        SELECT (location, reason) FROM set_aside SEMI JOIN read_before USING (batch_id))"""
    repeats = f"""SELECT if(faulty, 'set aside: ', '') || reason AS reason, 1 AS records FROM set_aside
        WHERE {listed_before}"""
    if (file := batch.plan_file(WHOLE_FILE_COUNTS)).exists():
        repeats += f""" UNION ALL SELECT reason, records
            FROM read_parquet({path_literal(file)}, hive_partitioning = false)
            SEMI JOIN (FROM read_before WHERE in_backfill) USING (location)"""
    if scalar(
        con,
        f"""UPDATE dropped_records SET records = records - repeated
        FROM (SELECT reason, sum(records) AS repeated FROM ({repeats}) GROUP BY 1) r
        WHERE batch_id = $batch AND dropped_records.reason = r.reason""",
        own,
    ):
        con.execute("DELETE FROM dropped_records WHERE batch_id = $batch AND records <= 0", own)
        con.execute(f"DELETE FROM set_aside WHERE {listed_before}", own)
        remark = " What an earlier batch left out of the same files is counted in its report alone."
        con.execute("UPDATE batches SET note = note || ? WHERE batch_id = ?", [remark, batch.id])
    con.execute("DROP TABLE read_before")
