"""The current edition of a link graph with its ranking, as the pages and the downloads read it."""

import json
from typing import Any

from crowdtrace.features.links.editions import current_edition
from crowdtrace.features.links.options import SAMPLED
from crowdtrace.features.links.ranking.groups import COMMUNITY
from crowdtrace.store.sql import Connection, literal, records


class LinkGraph:
    def __init__(self, con: Connection, name: str) -> None:
        self.con = con
        self.edition = current_edition(con, name)
        self.name: str = self.edition["graph"]
        # None until the edition is ranked.
        self.ranking = next(iter(records(con, "FROM rankings WHERE graph = ?", [self.name])), None)
        self.options: dict[str, Any] = json.loads(self.ranking["settings"]) if self.ranking else {}

    def rows(self, table: str) -> str:
        """SQL for this graph's rows of one of the internal tables `edition_*` and `ranking_*`."""
        if table.startswith("edition_"):
            part = f"edition = {literal(self.edition['edition'])}"
        else:
            part = f"ranking = {literal(self.ranking['ranking'])}" if self.ranking else "false"
        return f"(FROM internal.{table} WHERE graph = {literal(self.name)} AND {part})"

    def column_name(self, measure: str) -> str:
        """A figure that leaves in a file must say by itself that it is from a sample."""
        sampled = self.ranking and self.ranking["sampled_sources"]
        return f"{measure}_estimate" if sampled and measure in SAMPLED else measure

    @property
    def known_by_labels(self) -> bool:
        """The title of a page or a site says less than its address, and a blog's is its name."""
        return self.edition["level"] not in ("page", "site")

    @property
    def ranked_links(self) -> str:
        return f"(FROM {self.rows('edition_links')} WHERE ranked)"

    def members(self, grouping: str = COMMUNITY) -> str:
        """SQL for every node, with its scores and its `node_group` if it is ranked."""
        group = "community::VARCHAR" if grouping == COMMUNITY else f"attributes[{literal(grouping)}]"
        return f"""(SELECT node, label, state, ranked, attributes, if(ranked, {group}, NULL) AS node_group,
                s.* EXCLUDE (graph, edition, ranking, node, node_group, observed_at, batch_id)
            FROM {self.rows("edition_nodes")} LEFT JOIN {self.rows("ranking_scores")} s USING (node))"""
