"""The checks of a web crawl and of a ranking."""

from crowdtrace.pipeline.check import Check, expect
from crowdtrace.pipeline.checks import ALWAYS, nothing_collected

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

_HAS_NODE = "outcome != 'page' OR coalesce(node IN (SELECT node FROM edition_nodes), false)"

LINKS_HAVE_NODES = Check(
    "links_have_nodes",
    "Links from or to a node that is not in the graph",
    "SELECT count(*) FROM edition_links WHERE source NOT IN (SELECT node FROM edition_nodes) "
    "OR target NOT IN (SELECT node FROM edition_nodes)",
    essential=True,
)

WEB_CRAWL = (
    *ALWAYS,
    LINKS_HAVE_NODES,
    nothing_collected("edition_nodes WHERE ranked"),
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
        (expect("edition_pages", "outcome", "to_not_be_in_set", value_set=["failed"]),),
        threshold=0.2,
        unit="share",
        severity="warning",
    ),
    Check(
        "pages_saved",
        "Addresses of a crawl that lead to no WARC record, or pages that belong to no node",
        (
            *(expect("edition_pages", column, "to_not_be_null") for column in ("warc_file", "record_id")),
            expect("edition_pages", "has_node", "to_be_in_set", _HAS_NODE, value_set=[True]),
        ),
    ),
)


RANK = (
    *ALWAYS,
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
        (expect("ranking_history", "converged", "to_be_in_set", value_set=[True]),),
        severity="warning",
    ),
)
