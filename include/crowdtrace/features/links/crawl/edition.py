"""Staging a crawl's state as an edition of its graph."""

import sqlite3
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice
from typing import Any

import polars as pl

from crowdtrace.features.links.crawl.blogs import blog_key, likely_start
from crowdtrace.features.links.crawl.history import History
from crowdtrace.features.links.crawl.urls import same_escapes, site_of, without_default_page
from crowdtrace.features.links.settings import WebCrawl
from crowdtrace.pipeline.batch import Batch
from crowdtrace.store.sql import Connection, literal, records, scratch, use_low_memory

_OTHER_PAGES = "SELECT url FROM pages WHERE outcome = 'page' AND blog IS NULL"

_PAGE_COLUMNS = (
    *("url", "status", "depth", "outcome", "problem", "detail", "found_on", "redirects_to", "title"),
    *("content_type", "bytes", "wordpress", "fields", "fetched_at", "warc_file", "record_id", "blog"),
    *("is_file", "dropped", "blogroll_files"),
)
# A page's fields may hold its whole text, so few rows are in memory at once.
_GROUP_ROWS = 2048
# A node takes the first of these states that any of its addresses has.
_STATES = "['crawled', 'added by hand', 'not a blog', 'failed', 'not fetched']"


class Nodes:
    def __init__(self, db: sqlite3.Connection, crawl: WebCrawl) -> None:
        self._crawl = crawl
        self.level = "blog" if crawl.blogrolls else crawl.level
        # The redirect that would close a loop counts as failed, so these always end.
        self._redirects: dict[str, str] = dict(
            db.execute("SELECT url, redirects_to FROM pages WHERE outcome = 'redirect'")
        )
        self._blogs: dict[str, str] = dict(db.execute("SELECT url, blog FROM pages WHERE blog IS NOT NULL"))
        self._pages = {url for (url,) in db.execute(_OTHER_PAGES)} if crawl.blogrolls else set()
        added = (
            self._blogs.get(url) or blog_key(likely_start(url))
            for url in map(self.destination, crawl.added_blogs)
        )
        self._known = {*self._blogs.values(), *added}
        self._shared_sites = {site for blog in self._known if (site := site_of(f"//{blog}")) != blog}

    def destination(self, url: str) -> str:
        while url in self._redirects:
            url = self._redirects[url]
        return url

    def of(self, url: str) -> str:
        url = self.destination(url)
        if self.level == "blog":
            return self._blogs.get(url) or self._likely_blog(url)
        if self.level == "site":
            return site_of(url)
        if self._crawl.merge_default_pages:
            url = without_default_page(self.destination(without_default_page(url)))
        return same_escapes(url)

    def _likely_blog(self, url: str) -> str:
        """A post that is gone, or was not reached, cannot say whose it is."""
        above = own = blog_key(likely_start(url))
        if url in self._pages:
            return own
        site = site_of(url)
        while above not in self._known and len(above) > len(site):
            above = above.rpartition("/")[0]
        # Where a host has blogs in folders, an unknown folder may be one more.
        return above if above in self._known and above not in self._shared_sites else own


class Edition:
    def __init__(self, batch: Batch, crawl: WebCrawl, history: History, observed_at: datetime) -> None:
        self._batch, self._crawl, self._db = batch, crawl, history.db
        self._nodes = Nodes(history.db, crawl)
        self._identity = f"""{literal(batch.manifest.source)} AS graph, {literal(batch.id)} AS edition,
            {literal(str(observed_at))} AS observed_at"""

    def stage_graph(self, warc_folder: str, earlier_warc_name: str) -> dict[str, Any]:
        """Stage the pages, nodes and links, and count them. This run wrote the WARC files after that name."""
        with scratch(self._batch.home) as con:
            use_low_memory(con, self._batch.home)
            con.execute("SET preserve_insertion_order = false")
            self._copy(con)
            con.execute(
                f"""
                CREATE TABLE pairs AS
                SELECT source, target, count(DISTINCT page) AS weight, min(listing) AS listing
                FROM (SELECT listing, page, source, node AS target FROM (
                    SELECT listing::INT AS listing, page, source, unnest(string_split(links, chr(10))) AS url
                    FROM listings
                ) JOIN targets USING (url)) GROUP BY ALL;

                -- DuckDB can spill min(INT) to disk, but not min(VARCHAR).
                CREATE TABLE origins AS SELECT listing::INT AS listing, found_on FROM listings;

                CREATE TABLE graph_nodes AS
                SELECT node, url, site, title, {_STATES}[number] AS state, number <= 2 AS ranked
                FROM (
                    SELECT node, url, site, if(outcome = 'page', title, NULL) AS title, CASE
                        WHEN outcome = 'page' THEN if({self._crawl.blogrolls} AND blog IS NULL, 3, 1)
                        WHEN outcome = 'failed' THEN 4 ELSE 5 END AS number
                    FROM pages WHERE is_file = '0' AND outcome != 'redirect'
                    UNION ALL SELECT node, destination, site, NULL, if(added = '1', 2, 5) FROM targets
                ) QUALIFY row_number() OVER (PARTITION BY node ORDER BY number, length(url), url) = 1;

                DROP TABLE targets; DROP TABLE linked; DROP TABLE listings;
                """
            )
            self._stage(
                con,
                "edition_pages",
                f"""* EXCLUDE (site, blog, is_file, dropped, blogroll_files) REPLACE (
                    {literal(warc_folder + "/")} || warc_file AS warc_file,
                    if(is_file = '0', node, NULL) AS node
                ) FROM pages""",
            )
            self._stage(
                con,
                "edition_nodes",
                """node, coalesce(title, node) AS label, state, ranked,
                MAP {'url': url, 'site': site} AS attributes FROM graph_nodes""",
            )
            self._stage(
                con,
                "edition_links",
                """source, target, weight, s.ranked AND t.ranked AS ranked, found_on
                FROM pairs JOIN origins USING (listing)
                JOIN graph_nodes s ON s.node = source JOIN graph_nodes t ON t.node = target
                WHERE source != target""",
            )
            self._batch.write_rows(
                con,
                "dropped_records",
                """SELECT key AS reason, sum(value::BIGINT) AS records
                FROM pages, json_each(dropped) GROUP BY 1
                UNION ALL SELECT 'link within one node', sum(weight) FROM pairs WHERE source = target
                HAVING count(*) > 0""",
            )
            return records(
                con,
                f"""SELECT count(*) FILTER (outcome = 'page') AS pages,
                    count(*) FILTER (is_new AND outcome = 'page') AS fetched,
                    count(*) FILTER (is_new AND outcome = 'failed') AS failed,
                    count(*) FILTER (is_new AND outcome = 'skipped' AND is_file = '0') AS skipped,
                    count(*) FILTER (NOT is_new AND outcome = 'failed') AS failed_earlier,
                    (SELECT count(*) FROM graph_nodes WHERE ranked) AS nodes,
                    (SELECT count(*) FROM graph_nodes WHERE NOT ranked) AS other_nodes,
                    (SELECT count(*) FROM {self._batch.rows("edition_links")} WHERE ranked) AS links,
                    first(url || ': ' || problem || coalesce(' (' || detail || ')', '') ORDER BY fetched_at)
                        FILTER (problem IS NOT NULL) AS first_problem
                FROM (SELECT *, warc_file > {literal(earlier_warc_name)} AS is_new FROM pages)""",
            )[0]

    def stage_unreached(self, left_hosts: list[str]) -> None:
        """Tell the audit which addresses were never asked for, because their host was left."""
        query = "SELECT url FROM addresses WHERE host = ? AND state = 'queued'"
        with scratch(self._batch.home) as con:
            _load(
                con,
                "unreached",
                ("url",),
                (row for host in left_hosts for row in self._db.execute(query, [host])),
            )
            self._batch.write_plan(con, "unreached", "FROM unreached")

    def stage_summary(self, crawl_id: str, note: str) -> None:
        with scratch(self._batch.home) as con:
            self._stage(
                con,
                "graph_editions",
                f"""'crawl' AS origin, {literal(crawl_id)} AS crawl_id, {literal(self._nodes.level)} AS level,
                true AS directed, {self._crawl.simulated} AS simulated, {literal(note)} AS note,
                {literal(self._crawl.model_dump_json())} AS settings""",
            )

    def _stage(self, con: Connection, table: str, selection: str) -> None:
        self._batch.write_rows(con, table, f"SELECT {self._identity}, {selection}", _GROUP_ROWS)

    def _copy(self, con: Connection) -> None:
        nodes = self._nodes
        pages = self._db.execute(f"SELECT {', '.join(_PAGE_COLUMNS)} FROM pages JOIN addresses USING (url)")
        rows = ((*row, nodes.of(row[0]), site_of(row[0])) for row in pages)
        _load(con, "pages", (*_PAGE_COLUMNS, "node", "site"), rows, 500)
        listings = ((number, *listing) for number, listing in enumerate(self._listings()))
        _load(con, "listings", ("listing", "found_on", "page", "source", "links"), listings, 500)
        con.execute(
            """CREATE TABLE linked AS
            SELECT DISTINCT unnest(string_split(links, chr(10))) AS url FROM listings
            UNION SELECT url FROM pages WHERE outcome = 'redirect' AND is_file = '0'"""
        )
        _load(con, "targets", ("url", "node", "destination", "site", "added"), self._targets(con))

    def _listings(self) -> Iterator[tuple[str | None, str, str, str]]:
        """Each page's links, in an order that does not depend on when it was fetched.

        A blog's files count as its page, so a link in both weighs 1.
        """
        nodes = self._nodes
        query = "SELECT url, links, blogroll_files FROM pages WHERE outcome = 'page' ORDER BY url"
        for url, own, files in self._db.execute(query):
            filed = (
                row
                for file in files.split()
                for row in self._db.execute(
                    "SELECT url, links FROM pages WHERE url = ? AND outcome = 'blogroll file'",
                    [nodes.destination(file)],
                )
            )
            node = nodes.of(url)
            # A blogroll stands on every page of its blog, and counts once.
            page = url if nodes.level == "site" else node
            yield from ((found_on, page, node, links) for found_on, links in ((url, own), *filed) if links)
        for blog, links in self._crawl.added_blogs.items():
            if links:
                yield None, nodes.of(blog), nodes.of(blog), "\n".join(links)

    def _targets(self, con: Connection) -> Iterator[tuple[Any, ...]]:
        nodes = self._nodes
        with con.cursor() as reader:
            reader.execute("FROM linked")
            while rows := reader.fetchmany(50_000):
                for (url,) in rows:
                    destination = nodes.destination(url)
                    yield url, nodes.of(url), destination, site_of(destination), 0
        # A seed is a node even if the crawl stopped before it.
        for seed in map(nodes.destination, self._crawl.seeds):
            yield None, nodes.of(seed), seed, site_of(seed), 0
        for blog in self._crawl.added_blogs:
            yield None, nodes.of(blog), blog, site_of(blog), 1


def _load(
    con: Connection, table: str, columns: tuple[str, ...], rows: Iterable[tuple[Any, ...]], step: int = 10_000
) -> None:
    """Copy rows into a new table of text columns, a part at a time."""
    con.execute(f"CREATE TABLE {table} ({', '.join(f'{name} VARCHAR' for name in columns)})")
    remaining = iter(rows)
    while part := list(islice(remaining, step)):
        frame = pl.DataFrame(part, dict.fromkeys(columns, pl.String), orient="row", strict=False)
        con.from_arrow(frame.to_arrow()).insert_into(table)
