"""Plan files that are written after planning, as a web crawl's and an archive's `collect` do."""

from crowdtrace.pipeline.batch import Batch
from crowdtrace.store.sql import scratch


def test_a_kill_at_any_moment_finds_no_half_written_plan_file(home):
    with Batch.planning(home, "webcrawl", source="test", run_id="test") as batch:
        pass
    file, seen = batch.plan_file("late"), []

    def look(number):
        seen.append(file.exists())
        return number

    with scratch(home) as con:
        con.create_function("look", look, ["BIGINT"], "BIGINT", side_effects=True)
        query = "SELECT if(range % 100000 = 0, look(range), range) AS number FROM range(500000)"
        batch.write_plan(con, "late", query)
    assert (set(seen), file.exists()) == ({False}, True)
    batch.verify()
