"""The charts and top lists of the Posts page, against one bare SQL query for each, by CPU time.

The posts are simulated. Every second one has a hashtag, every third a link, every fifth a mention and a
repost, and every twentieth quotes another. The bare queries take no account of hidden text.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from crowdtrace.core.home import Home
from crowdtrace.features.posts.pages.chosen import POST, PostFilters, choose
from crowdtrace.features.posts.pages.posts import read_ranked
from crowdtrace.features.posts.pages.summary import read_summary
from crowdtrace.store.connection import reading, writing
from crowdtrace.store.sql import Connection

_KEY = """'bluesky' AS platform, 'did:plc:' || md5((n % 2500)::VARCHAR)[:24] AS account_id,
    'at://' || account_id || '/app.bsky.feed.post/' || n AS post_id"""
_ZIPF = "floor(50000 ** (hash(n) / 2 ** 64))::INTEGER"
# For each table: every how many posts have a row, and its other columns.
_ROWS = {
    "posts": (
        1,
        f"""now() - to_days((n % 400)::INT) AS created_at, {_ZIPF} AS like_count, n % 7 AS comment_count,
        if(n % 20 = 0, 'at://' || account_id || '/app.bsky.feed.post/' || (n - 2500), NULL) AS quoted_id""",
    ),
    "post_tags": (2, f"'tag' || {_ZIPF} AS tag"),
    "post_links": (3, f"'site' || {_ZIPF} || '.example' AS domain"),
    "post_mentions": (5, f"'user' || {_ZIPF} || '.test' AS handle"),
    "reposts": (5, f"'did:plc:' || {_ZIPF} AS user_id"),
}
_FIGURES = "count(*), sum(like_count + comment_count)"
_BARE = (
    f"SELECT created_at::DATE, {_FIGURES} FROM posts GROUP BY 1",
    *(
        f"SELECT {value}, {_FIGURES} FROM posts {joined} GROUP BY 1 ORDER BY 2 DESC LIMIT 20"
        for value, joined in (
            ("account_id", ""),
            ("tag", f"JOIN post_tags USING ({POST})"),
            ("domain", f"JOIN post_links USING ({POST})"),
            ("handle", f"JOIN post_mentions USING ({POST})"),
            ("user_id", f"JOIN reposts USING ({POST})"),
        )
    ),
)


def cpu_seconds(home: Home, read: Callable[[Connection], object]) -> float:
    with reading(home) as con:
        started = time.process_time()
        read(con)
        return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--posts", type=int, default=1_000_000)
    posts = parser.parse_args().posts
    with TemporaryDirectory() as folder:
        home = Home(Path(folder))
        with writing(home) as con:
            for table, (every, columns) in _ROWS.items():
                numbers = f"range(0, {posts}, {every}) AS numbers (n)"
                con.execute(f"INSERT INTO {table} BY NAME SELECT {_KEY}, {columns} FROM {numbers}")
        bare = cpu_seconds(home, lambda con: [con.execute(query).fetchall() for query in _BARE])
        print(f"{posts:,} simulated posts. The bare queries take {bare:.2f} CPU-seconds.")
        parts: dict[str, Callable[[Connection], object]] = {
            "The summary": lambda con: read_summary(con, choose(con, PostFilters(), None)),
            "The summary of one hashtag": lambda con: read_summary(
                con, choose(con, PostFilters(tag=["tag1"]), None)
            ),
            "The ranked list": lambda con: read_ranked(con, choose(con, PostFilters(), None), 0),
        }
        for name, read in parts.items():
            seconds = cpu_seconds(home, read)
            print(f"{name}: {seconds:.2f} CPU-seconds, {seconds / bare:.2f} times the bare queries")


if __name__ == "__main__":
    main()
