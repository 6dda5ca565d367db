"""No query that a user gives can write a file."""

import pytest

import crowdtrace
from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.store.connection import writing
from tests.exports.files import command
from tests.support import post_row
from tests.web.pages import publish

LOGGING = "FROM enable_logging(storage = 'file', storage_path = 'out')"
WAYS = {
    "sql": lambda home, asked: command(home, "sql", asked),
    "query": lambda home, asked: crowdtrace.query(asked, home=home.path),
    "export": lambda home, asked: command(home, "export", asked, "--to", home.path.with_suffix(".csv")),
}


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("filled"))
    publish(home, posts=[post_row(1, text="COPY_QUERY_NODE")])
    with writing(home) as con:
        con.execute("CREATE MACRO my_posts() AS TABLE FROM posts")
    return home


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "asked",
    [
        "EXPLAIN ANALYZE COPY posts TO 'out.csv'",
        "explain (analyze, format json) /* SELECT */ COPY (SELECT 1) TO 'out.csv'",
        "WITH written AS (COPY posts TO 'out.csv') SELECT 1",
        "EXPLAIN ANALYZE WITH written AS (COPY posts TO 'out.csv') SELECT 1",
        LOGGING,
        f"SELECT 1 WHERE EXISTS ({LOGGING.replace('enable_logging', 'system.main.Enable_Logging')})",
        "FROM enable_profiling(format = 'json', save_location = 'out.json')",
        f"FROM query($${LOGGING}$$)",
        f"FROM query('' || $${LOGGING}$$)",
        f"FROM json_execute_serialized_sql(json_serialize_sql($${LOGGING}$$))",
    ],
)
def test_a_query_that_could_write_a_file_is_refused(filled, tmp_path, monkeypatch, way, asked):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="read-only"):
        WAYS[way](filled, asked)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "asked",
    [
        "-- Why so slow?\nEXPLAIN ANALYZE FROM posts;",
        "EXPLAIN (FORMAT json) FROM posts",
        "EXPLAIN (SELECT 1) UNION SELECT 2",
        "DESCRIBE posts",
        "SHOW TABLES",
        "SUMMARIZE SELECT like_count FROM posts",
        "WITH RECURSIVE n AS (SELECT 1 AS i UNION SELECT i + 1 FROM n WHERE i < 3) FROM n, range(2)",
        "FROM posts JOIN read_csv('mine.csv') USING (account_id) WHERE text = 'COPY_QUERY_NODE'",
        "FROM query('FROM posts')",
        "FROM my_posts()",
    ],
)
def test_queries_that_only_read_still_run(filled, tmp_path, monkeypatch, asked):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.csv").write_text("account_id,party\na,Green\n")
    assert len(crowdtrace.query(asked, home=filled.path))
