"""What the machines of one installation share, as the environment names it."""

import os
from dataclasses import dataclass, field
from typing import Self

from crowdtrace.core.errors import InputError

STAGING, LEDGER = "CROWDTRACE_STAGING", "CROWDTRACE_LEDGER"
# A home has this file from its first use with workers. It holds the id by which the ledger knows the home.
MARKER_FILE = "cluster-id"
# A folder has this file while the staging area has a copy of it.
MIRRORED_FILE = ".mirrored"


@dataclass(frozen=True)
class Cluster:
    # Either may hold a password.
    staging: str = field(repr=False)
    ledger: str = field(repr=False)

    @classmethod
    def from_environment(cls) -> Self | None:
        staging, ledger = (os.environ.get(name, "").strip() for name in (STAGING, LEDGER))
        if bool(staging) != bool(ledger):
            raise InputError(f"Workers need both {STAGING} and {LEDGER}. Set both, or neither.")
        return cls(staging, ledger) if staging else None
