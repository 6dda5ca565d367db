"""Which Crowdtrace this is."""

import hashlib
from functools import cache
from pathlib import Path

VERSION = "0.1.0"


@cache
def code_version() -> str:
    """The release and a digest of the source, which also tells apart checkouts between releases."""
    root = Path(__file__).parents[1]
    digest = hashlib.sha256()
    for file in sorted([*root.rglob("*.py"), *root.rglob("*.sql")]):
        digest.update(file.read_bytes())
    return f"{VERSION}+{digest.hexdigest()[:10]}"
