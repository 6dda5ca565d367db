"""A whole home that release 1da611a wrote: two held batches, and a crawl that was killed."""

import json
import tarfile
from pathlib import Path

from crowdtrace.core.home import Home
from crowdtrace.store.ledger import Ledger
from crowdtrace.store.sql import connect
from tests.store.test_formats import COLUMNS
from tests.support import cli, query


def test_every_row_is_found_and_every_batch_can_be_finished(tmp_path):
    with tarfile.open(Path(__file__).with_name("released_home.tar.xz")) as tar:
        tar.extractall(tmp_path, filter="data")
    home = Home(tmp_path / "home")
    with connect(home.store_file, read_only=True) as con:
        selects = [
            f"SELECT COLUMNS({[name for name, _ in columns]}) FROM {table} ORDER BY ALL"
            for table, columns in con.execute(COLUMNS).fetchall()
            if table != "internal.format"
        ]
        before = [con.execute(select).fetchall() for select in selects]
    listed = json.loads(cli(home, "batches", "list", "--format", "json").stdout)
    assert [(batch["stage"], batch["state"]) for batch in listed] == [
        ("crawl", "staged"),
        ("graph", "held"),
        ("import", "held"),
        ("crawl", "published"),
        ("harvest", "published"),
    ]
    assert [query(home, select) for select in selects] == before
    assert query(home, "SELECT count(*), (SELECT count(*) FROM likes) FROM posts") == [(6, 10)]

    killed, graph, posts = (batch["batch_id"] for batch in listed[:3])
    cli(home, "batches", "release", graph)
    assert query(home, "SELECT node FROM node_scores ORDER BY node") == [("a",), ("b",), ("c",)]
    assert "is held" in cli(home, "batches", "audit", posts, check=False).stderr
    cli(home, "batches", "release", posts)
    assert query(home, "SELECT post_id, like_count FROM posts WHERE platform = 'test'") == [("1", 5)]
    assert query(home, "SELECT count(*) FROM set_aside") == [(6,)]

    # Any import first brings in what dead runs left. The killed crawl had read two posts' likes.
    (tmp_path / "more.csv").write_text("id,date,likes\n9,2024-01-01,5\n")
    cli(home, "import", "posts", tmp_path / "more.csv")
    assert query(home, "SELECT state FROM batches WHERE batch_id = ?", [killed]) == [("published",)]
    assert query(home, "SELECT count(*) FROM likes") == [(10 + 9 + 8,)]
    with Ledger(home) as ledger:
        assert ledger.spent_by_batch(killed) >= 2
