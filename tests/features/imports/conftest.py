import pytest

from crowdtrace.features.imports.options import ImportOptions
from crowdtrace.features.imports.stages import IMPORT
from crowdtrace.store.sql import records, scratch
from tests.support import planned


class Staged:
    """What an import staged. Most tests stop here, as the gate has tests of its own."""

    def __init__(self, batch):
        self.batch = batch

    def rows(self, table="posts", order="input_row"):
        with scratch(self.batch.home) as con:
            return records(con, f"FROM {self.batch.rows(table)} ORDER BY {order}")

    def values(self, *fields):
        """Each post's value of one field, or its tuple of several."""
        found = [tuple(post[field] for field in fields) for post in self.rows()]
        return found if len(fields) > 1 else [value for (value,) in found]

    def set_aside(self):
        return [(row["location"], row["reason"]) for row in self.rows("set_aside", "location")]

    def dropped(self):
        return {row["reason"]: row["records"] for row in self.rows("dropped_records", "reason")}


@pytest.fixture
def staged(home, tmp_path):
    """Stage a path, or a file made of the given text or bytes."""

    def stage(content, file="posts.csv", kind="posts", **options):
        path = content
        if isinstance(content, str | bytes):
            path = tmp_path / file
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Staged(planned(home, IMPORT, ImportOptions(kind=kind, path=path, **options))[0])

    return stage
