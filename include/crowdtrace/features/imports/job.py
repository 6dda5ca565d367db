"""What every importer works with while it fills a batch."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from crowdtrace.core.errors import InputError
from crowdtrace.features.imports.options import ImportOptions
from crowdtrace.features.imports.sorting import REMEDIES, RowValidator
from crowdtrace.features.imports.values import define_value_macros
from crowdtrace.pipeline.batch import Batch
from crowdtrace.store.sql import Connection, literal, scalar
from crowdtrace.tabular.read import read_table
from crowdtrace.tabular.table import UNDECODABLE, Reading, TextTable

log = logging.getLogger(__name__)


class Job:
    def __init__(self, con: Connection, batch: Batch, options: ImportOptions, timezone: str) -> None:
        self.con, self.options, self.timezone = con, options, timezone
        self.validator = RowValidator(con)
        self.observed_at = f"TIMESTAMPTZ {literal(str(options.observed_at or batch.manifest.created_at))}"
        self.rows_read = 0
        self.remarks: list[str] = []
        self.progress = "Starting"
        self._batch = batch
        define_value_macros(con)

    def read(
        self,
        file: Path,
        into: str,
        knows: Callable[[str], bool],
        xml_attributes: Sequence[str] = (),
        may_be_empty: bool = False,
        keep_undecodable: bool = False,
        keeps_all: bool = False,
    ) -> TextTable:
        """With `keep_undecodable`, such rows are sound, and the column `replaced` tells them apart."""
        so_far = 0

        def count_rows(rows: int) -> None:
            nonlocal so_far
            so_far += rows
            self.progress = f"Reading {file.name}: {so_far:,} rows"

        self.progress = f"Reading {file.name}"
        reading = Reading(
            self.con, file, into, knows, self.options.encoding, self.options.sheet, count_rows, keeps_all
        )
        table = read_table(reading, self._batch.home.folder("tmp"), xml_attributes)
        if keep_undecodable:
            mended = f"""(
                SELECT * REPLACE (nullif(problem, '{UNDECODABLE}') AS problem),
                    problem = '{UNDECODABLE}' AS replaced
                FROM {table.rows}
            )"""
            table = replace(table, rows=mended)
        rows = scalar(self.con, f"SELECT count(*) FROM {table.rows}")
        if not (rows or may_be_empty):
            raise InputError(f"{file} has no rows to import. Check that the export finished.")
        if rows and not scalar(self.con, f"SELECT 1 FROM {table.rows} WHERE problem IS NULL LIMIT 1"):
            line, problem = self.con.execute(f"SELECT line, problem FROM {table.rows} LIMIT 1").fetchall()[0]
            table.refuse(line, f"{problem}, and no row can be read. {REMEDIES.get(problem, '')}".strip())
        self.rows_read += rows
        self.progress = f"Checking {self.rows_read:,} rows"
        return table

    def write(self, table: str, query: str) -> None:
        self.progress = f"Staging {table}"
        self._batch.write_rows(self.con, table, query)

    def remark(self, sentence: str) -> None:
        """Warn of something now, and again in the batch's note."""
        log.warning("%s", sentence)
        self.remarks.append(sentence)

    def record(self, **decisions: object) -> None:
        """Keep what was decided about the file among the batch's parameters."""
        self._batch.manifest.parameters.update(decisions)
