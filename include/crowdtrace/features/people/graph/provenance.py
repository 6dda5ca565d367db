"""Where a graph came from. It holds no time or batch id, so that the same inputs give the same export."""

import hashlib
import json
from typing import Any

from crowdtrace.core.version import code_version
from crowdtrace.features.people.graph.corpus import Corpus
from crowdtrace.features.people.graph.entries import Entries
from crowdtrace.features.people.graph.query import GraphQuery
from crowdtrace.store.sql import records


def describe_origin(corpus: Corpus, query: GraphQuery, entries: Entries) -> dict[str, Any]:
    inputs = records(
        corpus.con,
        "SELECT DISTINCT location, sha256 FROM archive_files WHERE collection = ? ORDER BY ALL",
        [corpus.name],
    )
    return {
        "collection": corpus.name,
        "simulated": corpus.simulated,
        "code_version": code_version(),
        "parameters": query.model_dump(mode="json", include=set(GraphQuery.model_fields)),
        "entries": {"matching": entries.matching, "used": len(entries.rows)},
        "extraction": corpus.extraction,
        "lists_sha256": corpus.lists.sha256,
        "inputs_sha256": hashlib.sha256(json.dumps(inputs).encode()).hexdigest(),
        "inputs": inputs,
    }
