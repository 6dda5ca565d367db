"""Where a link graph came from. It holds no time or batch id, so a rebuilt graph gives the same export."""

import hashlib
import json
from functools import lru_cache
from pathlib import Path
from typing import Any

from crowdtrace.core.home import Home
from crowdtrace.features.links.graph import LinkGraph
from crowdtrace.store.sql import records

_FIGURES = ("nodes", "links", "dead_ends", "urank_sum", "iterations", "converged", "sampled_sources")


def read_origin(graph: LinkGraph) -> dict[str, Any]:
    """The WARC files of a crawl are only named. `hash_inputs` reads them, once the store is closed."""
    con, edition, ranking = graph.con, graph.edition, graph.ranking
    query = "SELECT code_version, inputs FROM batches WHERE batch_id = ?"
    made = records(con, query, [edition["batch_id"]])[0]
    files = f"SELECT DISTINCT warc_file AS name FROM {graph.rows('edition_pages')} WHERE name IS NOT NULL"
    return {
        "graph": graph.name,
        **{name: edition[name] for name in ("origin", "level", "directed", "simulated")},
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
