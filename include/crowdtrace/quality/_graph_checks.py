"""The checks of imported graphs and of rankings."""

from crowdtrace.quality._check import Check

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
