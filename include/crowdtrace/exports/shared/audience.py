"""Whom an export is for, which decides what it may hold."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.exports.content import Export
from crowdtrace.exports.shared.tables import list_ids, share_graph, share_rows
from crowdtrace.exports.tables import Choose, ExportQuery, read_rows
from crowdtrace.privacy.sharing.pseudonyms import Pseudonyms
from crowdtrace.store.connection import reading

Contents = Literal["everything", "shared", "ids"]


@dataclass(frozen=True)
class Audience:
    home: Home
    contents: Contents = "everything"
    key_file: Path | None = None

    def read(self, choose: Choose) -> Export:
        """The store is open only while rows are copied out of it."""
        with reading(self.home) as con:
            chosen = choose(con)
            if not isinstance(chosen, ExportQuery):
                if self.contents == "ids":
                    raise InputError("A graph has no ids-only form. Share it with pseudonyms.")
                finish = chosen
            elif self.contents == "everything":
                return read_rows(self.home, con, chosen)
            elif self.contents == "ids":
                return list_ids(self.home, con, chosen, self._key)
            else:
                finish = share_rows(self.home, con, chosen, self._key)
        if self.contents == "shared" and finish is chosen:
            return share_graph(self.home, finish(), self._key)
        return finish()

    @cached_property
    def _key(self) -> Pseudonyms:
        return Pseudonyms.of(self.home, self.key_file)
