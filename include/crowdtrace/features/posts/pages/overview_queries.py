"""What the store says about sources and accounts as a whole."""

from dataclasses import dataclass

from crowdtrace.features.posts.pages.selection import SOURCE_BATCHES
from crowdtrace.pipeline.checks import EMPTY_BATCHES
from crowdtrace.store.sql import Connection, records
from crowdtrace.web.toolkit.paging import SUCCEEDED, Paged, Row, last_attempt, read_page

# A collected post belongs to every source that names its account; an imported one, to its batch's source.
_SOURCE_POSTS = """
    SELECT source, false AS imported, platform, account_id, interactions, interactions_covered,
        interactions_unlisted,
        if(list_contains($watched::VARCHAR[], source), 'watched', state) AS state
    FROM post_coverage
    JOIN (SELECT DISTINCT lower(source) AS source, platform, account_id FROM source_accounts)
        USING (platform, account_id)
    UNION ALL
    SELECT lower(source), true, platform, account_id, coalesce(like_count, 0) + coalesce(comment_count, 0), 0,
        0, 'imported'
    FROM posts JOIN (FROM batches WHERE stage = 'import') USING (batch_id)
"""
_FIGURES = """
    sum(posts) AS posts, sum(interactions) AS interactions, sum(crawled) AS crawled,
    sum(unlisted) AS unlisted,
    sum(covered) / nullif(sum(reachable), 0) AS coverage,
    sum(crawled) / nullif(sum(available), 0) AS crawled_share, bool_and(only_watched) AS only_watched
"""
_CRAWLABLE = "state NOT IN ('unavailable', 'imported', 'watched')"
_LARGEST_FIRST = "imported, interactions DESC, posts DESC, platform, account_id"


@dataclass(frozen=True)
class Summary:
    totals: Row
    sources: list[Row]
    accounts: Paged
    largest_accounts: list[Row]
    curves: list[Row]
    troubled_accounts: list[Row]
    short_feeds: list[Row]


def read_summary(con: Connection, accounts_page: int, only_watched: list[str]) -> Summary:
    """The sources in `only_watched` are never crawled, so they have no coverage."""
    _add_up(con, only_watched)
    return Summary(
        totals=_totals(con),
        sources=_sources(con),
        accounts=read_page(con, "FROM account_figures", _LARGEST_FIRST, {}, accounts_page, 15),
        largest_accounts=records(
            con, f"FROM account_figures WHERE coverage IS NOT NULL ORDER BY {_LARGEST_FIRST} LIMIT 6"
        ),
        curves=_curves(con),
        troubled_accounts=records(con, "FROM source_accounts WHERE state != 'ok' ORDER BY source, given_as"),
        short_feeds=records(
            con,
            """SELECT coalesce(handle, account_id) AS name, state, problem
            FROM short_feeds JOIN accounts USING (platform, account_id) ORDER BY name""",
        ),
    )


def _add_up(con: Connection, only_watched: list[str]) -> None:
    """Read the posts once, for the sums per account and for how many posts have each count."""
    con.execute(
        f"""CREATE TEMP TABLE sums AS
        SELECT source, imported, platform, account_id, interactions AS each_has,
            count(*) AS posts, sum(interactions) AS interactions,
            count(*) FILTER (state = 'complete') AS crawled,
            count(*) FILTER ({_CRAWLABLE}) AS available,
            sum(interactions) FILTER ({_CRAWLABLE}) AS reachable,
            sum(interactions_covered) FILTER ({_CRAWLABLE}) AS covered,
            sum(interactions_unlisted) FILTER ({_CRAWLABLE}) AS unlisted,
            bool_or(state = 'watched') AS only_watched
        FROM ({_SOURCE_POSTS}) GROUP BY 1, 2, 3, 4, 5""",
        {"watched": [name.lower() for name in only_watched]},
    )
    # An account that two sources name counts once, and as crawlable if either crawls it.
    con.execute(
        f"""CREATE TEMP TABLE source_sums AS
        SELECT source, imported, platform, account_id, bool_or(only_watched) AS only_watched,
            sum(COLUMNS(
                ['posts', 'interactions', 'crawled', 'available', 'reachable', 'covered', 'unlisted']))
        FROM sums GROUP BY 1, 2, 3, 4;

        CREATE TEMP VIEW account_sums AS FROM source_sums
        QUALIFY imported
            OR rank() OVER (PARTITION BY imported, platform, account_id ORDER BY only_watched, source) = 1;

        CREATE TEMP TABLE account_figures AS
        SELECT figures.*, coalesce(handle, account_id) AS name, display_name, follower_count,
            coalesce(simulated, false) AS simulated
        FROM (SELECT platform, account_id, imported, {_FIGURES} FROM account_sums GROUP BY 1, 2, 3) figures
        LEFT JOIN accounts USING (platform, account_id) LEFT JOIN batches USING (batch_id)"""
    )


def _totals(con: Connection) -> Row:
    return records(
        con,
        f"""SELECT (SELECT count(*) FROM posts) AS stored_posts,
            (SELECT count(DISTINCT (platform, account_id)) FROM source_sums) AS accounts,
            (SELECT count(*) FROM likes WHERE missing_at IS NULL) AS likes,
            (SELECT count(*) FROM comments WHERE missing_at IS NULL) AS comments, {_FIGURES}
        FROM account_sums WHERE NOT imported""",
    )[0]


def _sources(con: Connection) -> list[Row]:
    return records(
        con,
        f"""SELECT * FROM (
            SELECT lower(source) AS source, stage = 'import' AS imported, arg_max(source, created_at) AS name,
                bool_or(simulated) AS simulated, count(*) FILTER (state = 'held') AS held,
                max(created_at) FILTER (stage = 'crawl' AND {SUCCEEDED}) AS crawled_at,
                max(created_at) FILTER (stage = 'import' AND {SUCCEEDED}) AS imported_at,
                {last_attempt("stage IN ('harvest', 'import')")} AS harvest_attempt,
                {last_attempt("stage = 'crawl'")} AS crawl_attempt
            FROM {SOURCE_BATCHES} GROUP BY 1, 2
        ) LEFT JOIN (
            SELECT source, imported, count(DISTINCT (platform, account_id)) AS accounts, {_FIGURES}
            FROM source_sums GROUP BY 1, 2
        ) USING (source, imported) LEFT JOIN (
            SELECT lower(source) AS source, false AS imported, max(observed_at) AS harvested_at
            FROM source_accounts ANTI JOIN (FROM batches WHERE stage = 'watch') USING (batch_id)
            WHERE state = 'ok' AND batch_id NOT IN {EMPTY_BATCHES} GROUP BY 1
        ) USING (source, imported)
        ORDER BY imported, source""",
    )


def _curves(con: Connection) -> list[Row]:
    """Per source, the share of interactions that each share of its top posts holds, thinned for drawing."""
    return records(
        con,
        """WITH steps AS (
            SELECT source, imported,
                sum(sum(posts)) OVER best / sum(sum(posts)) OVER whole AS post_share,
                sum(sum(interactions)) OVER best / nullif(sum(sum(interactions)) OVER whole, 0) AS share
            FROM sums GROUP BY source, imported, each_has
            WINDOW whole AS (PARTITION BY source, imported),
                best AS (PARTITION BY source, imported ORDER BY each_has DESC)
        )
        SELECT source, imported, max(post_share) AS post_share, arg_max(share, post_share) AS share
        FROM steps WHERE share IS NOT NULL
        GROUP BY source, imported, ceil(sqrt(post_share) * 150) ORDER BY 3""",
    )
