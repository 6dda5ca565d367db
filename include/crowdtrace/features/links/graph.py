"""An edition of a link graph with its ranking, as the pages and the downloads read it."""

import hashlib
import json
from functools import lru_cache
from pathlib import Path
from typing import Any

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.core.text import counted
from crowdtrace.features.links.editions import current_edition, list_editions
from crowdtrace.features.links.options import SAMPLED
from crowdtrace.features.links.ranking.groups import COMMUNITY
from crowdtrace.privacy.opted_out import OPTED_OUT_NODES
from crowdtrace.store.sql import Connection, literal, records, scalar

_FIGURES = ("nodes", "links", "dead_ends", "urank_sum", "iterations", "converged", "sampled_sources")
_COVERAGE = ("interactions", "interactions_covered")
# The columns that name a node, in each table that has any.
_ENDS = {"edition_nodes": ("node",), "ranking_scores": ("node",), "edition_links": ("source", "target")}


class LinkGraph:
    def __init__(self, con: Connection, name: str, edition: str | None = None) -> None:
        """By default, the current edition."""
        self.con = con
        self.name: str = current_edition(con, name)["graph"]
        self.editions = list_editions(con, self.name)
        asked = [row for row in self.editions if edition in (None, row["edition"])]
        if not asked:
            known = ", ".join(row["edition"] for row in self.editions)
            raise InputError(f"{self.name} has no edition {edition!r}. Editions: {known}.")
        self.edition = asked[0]
        self.is_current = self.edition is self.editions[0]
        # The parameters that lead to it on the pages.
        self.address = {"graph": self.name, "edition": None if self.is_current else edition}
        ranked = "FROM internal.edition_rankings WHERE graph = ? AND edition = ?"
        # None until the edition is ranked.
        self.ranking = next(iter(records(con, ranked, [self.name, self.edition["edition"]])), None)
        self.options: dict[str, Any] = json.loads(self.ranking["settings"]) if self.ranking else {}
        self._opted_out = f"""SELECT node FROM {OPTED_OUT_NODES}
            WHERE graph = {literal(self.name)} AND edition = {literal(self.edition["edition"])}"""
        # How many of a network's people have opted out since it was built. `rows` leaves them out.
        is_network = self.edition["origin"] == "network"
        self.opted_out: int = scalar(con, f"SELECT count(*) FROM ({self._opted_out})") if is_network else 0

    def rows(self, table: str) -> str:
        """SQL for this graph's rows of one of the internal tables `edition_*` and `ranking_*`."""
        if table.startswith("edition_"):
            part = f"edition = {literal(self.edition['edition'])}"
        else:
            part = f"ranking = {literal(self.ranking['ranking'])}" if self.ranking else "false"
        if self.opted_out:
            part += "".join(f" AND {end} NOT IN ({self._opted_out})" for end in _ENDS.get(table, ()))
        return f"(FROM internal.{table} WHERE graph = {literal(self.name)} AND {part})"

    @property
    def opt_out_remark(self) -> str | None:
        if not self.opted_out:
            return None
        return (
            f"Left out {counted(self.opted_out, 'account')} that opted out after this network was built. "
            "Some figures may still count them, until you run `crowdtrace network` again."
        )

    def column_name(self, measure: str) -> str:
        """A measure that was estimated from a sample says so in its exported name."""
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


def read_origin(graph: LinkGraph) -> dict[str, Any]:
    """Where a graph came from, with no time or batch id, so that a rebuilt graph gives the same export.

    A crawl's WARC files are only named. `hash_inputs` reads them, once the store is closed.
    """
    con, edition, ranking = graph.con, graph.edition, graph.ranking
    query = "SELECT code_version, inputs FROM batches WHERE batch_id = ?"
    made = records(con, query, [edition["batch_id"]])[0]
    files = f"SELECT DISTINCT warc_file AS name FROM {graph.rows('edition_pages')} WHERE name IS NOT NULL"
    return {
        "graph": graph.name,
        **{name: edition[name] for name in ("origin", "level", "directed", "simulated")},
        **{name: edition[name] for name in _COVERAGE if edition["origin"] == "network"},
        "code_version": made["code_version"],
        "parameters": json.loads(edition["settings"] or "{}"),
        "ranking": ranking
        and {
            "code_version": records(con, query, [ranking["batch_id"]])[0]["code_version"],
            "parameters": graph.options,
            **{name: ranking[name] for name in _FIGURES},
        },
        "inputs": records(con, f"{files} ORDER BY 1") or json.loads(made["inputs"]),
    }


def hash_inputs(home: Home, origin: dict[str, Any]) -> dict[str, Any]:
    inputs = [file if "sha256" in file else _described(home, file["name"]) for file in origin["inputs"]]
    digest = hashlib.sha256(json.dumps(inputs).encode()).hexdigest()
    return {**origin, "inputs_sha256": digest, "inputs": inputs}


def _described(home: Home, name: str) -> dict[str, Any]:
    file = home.path / name
    if not file.is_file():
        return {"name": name, "problem": "The file is no longer there."}
    status = file.stat()
    return {"name": name, "bytes": status.st_size, "sha256": _digest(file, status.st_mtime_ns)}


@lru_cache(maxsize=4096)
def _digest(file: Path, modified_ns: int) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
