"""Knowing a file again. Importing it twice would pass its old counts off as a new observation."""

import hashlib
import json
from pathlib import Path
from typing import Any

from crowdtrace.core.home import Home
from crowdtrace.store.connection import reading
from crowdtrace.tabular.unpack import check_size


def fingerprint(file: Path) -> dict[str, Any]:
    check_size(file, file.stat().st_size)
    with file.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256").hexdigest()
    return {"name": file.name, "bytes": file.stat().st_size, "sha256": digest}


def find_same_import(
    home: Home, kind: str, source: str, inputs: list[dict[str, Any]], options: dict[str, Any]
) -> str | None:
    """The batch that last published these files, if it had the same options. Other options correct it."""
    with reading(home) as con:
        latest = con.execute(
            """
            SELECT batch_id, parameters FROM batches
            WHERE stage = 'import' AND state IN ('published', 'released') AND source = ?
                AND json_extract_string(parameters, 'kind') = ?
                AND json_extract_string(inputs, '$[*].sha256') = ?
            ORDER BY created_at DESC LIMIT 1
            """,
            [source, kind, [file["sha256"] for file in inputs]],
        ).fetchone()
    return latest[0] if latest and json.loads(latest[1])["options"] == options else None
