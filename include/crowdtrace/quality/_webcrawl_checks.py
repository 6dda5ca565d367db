"""The checks of a web crawl."""

from crowdtrace.quality._check import Check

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
