"""The checks of a web crawl."""

from crowdtrace.pipeline.check import Check

# An address of the earlier graph is lost if it failed, if its host was left before it, or if it was not met
# because the page that led to it is lost. One that is no longer linked to has just left the site.
_LOST_SHARE = """
WITH RECURSIVE unmet AS MATERIALIZED (FROM planned_earlier_pages ANTI JOIN edition_pages USING (url)),
lost AS (
    SELECT url FROM planned_earlier_pages
    WHERE url IN (SELECT url FROM edition_pages WHERE outcome = 'failed' UNION ALL FROM planned_unreached)
    UNION SELECT unmet.url FROM unmet JOIN lost ON unmet.found_on = lost.url
)
SELECT if(fetched = 0, 1, lost_pages / (lost_pages + fetched))
FROM (SELECT count(*) AS fetched FROM edition_pages WHERE outcome = 'page'), (
    SELECT count(*) FILTER (url IN (FROM lost)) AS lost_pages FROM planned_earlier_pages
    WHERE outcome = 'page' HAVING count(*) > 0
)"""

CRAWL_CHECKS = (
    Check(
        "crawl_volume",
        "Pages fetched, as a share of those that the last crawl with these settings fetched",
        """SELECT (SELECT count(*) FROM edition_pages WHERE outcome = 'page') / nullif(pages, 0)
        FROM planned_expected""",
        "at least",
        0.1,
        "share",
    ),
    Check(
        "pages_lost",
        "Pages of the last graph that errors kept out, as a share of those and the pages fetched",
        _LOST_SHARE,
        threshold=0.5,
        unit="share",
        needs=("earlier_pages", "unreached"),
    ),
    Check(
        "pages_failed",
        "Share of a crawl's addresses that failed",
        "SELECT avg((outcome = 'failed')::INT) FROM edition_pages",
        threshold=0.2,
        unit="share",
        severity="warning",
    ),
    Check(
        "pages_saved",
        "Addresses of a crawl that lead to no WARC record, or pages that belong to no node",
        """SELECT count(*) FROM edition_pages WHERE warc_file IS NULL OR record_id IS NULL
        OR (outcome = 'page' AND NOT coalesce(node IN (SELECT node FROM edition_nodes), false))""",
    ),
)


_FAULTY = "(SELECT count(*) FROM set_aside WHERE faulty)"
_READ = """((SELECT count(*) FROM edition_links)
    + (SELECT coalesce(sum(records), 0) FROM dropped_records))"""

GRAPH_ROWS_READ = Check(
    "unreadable_share",
    "Share of a graph file's records that were set aside as faulty",
    f"SELECT {_FAULTY} / nullif({_READ}, 0)",
    threshold=0.05,
    unit="share",
    leeway=f"SELECT least(2, {_READ} - {_FAULTY}) / nullif({_READ}, 0)",
)
RANK_CHECKS = (
    Check(
        "nodes_scored",
        "Ranked nodes that lack a score, or whose scores are not from 0 to 1",
        """SELECT count(*) FROM planned_nodes LEFT JOIN ranking_scores USING (node) WHERE NOT coalesce(
            urank + pagerank + betweenness + closeness + coalesce(eigenvector, 0) >= 0
            AND least(urank, pagerank, betweenness, closeness, eigenvector) >= 0
            AND greatest(urank, pagerank, betweenness, closeness, eigenvector) <= 1 + 1e-9, false)""",
        essential=True,
    ),
    Check(
        "pagerank_sum",
        "How far the sum of PageRank is from 1",
        "SELECT round(abs(sum(pagerank) - 1), 9) FROM ranking_scores",
        unit="share",
    ),
    Check(
        "links_grouped",
        "Ranked links that the counts within and between groups miss, or count twice",
        "SELECT abs((SELECT count(*) FROM planned_links) - coalesce(sum(links), 0)) FROM ranking_groups",
    ),
    Check(
        "not_converged",
        "Rankings whose last iteration changed Urank by more than the tolerance",
        "SELECT count(*) FROM ranking_history WHERE NOT converged",
        severity="warning",
    ),
)
