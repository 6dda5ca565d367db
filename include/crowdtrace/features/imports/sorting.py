"""Sorting parsed rows into those kept and those dropped, so that every row read is accounted for."""

import logging
from collections.abc import Sequence

from crowdtrace.pipeline.batch import Batch
from crowdtrace.store.sql import Connection, literal
from crowdtrace.tabular.delimited import STRAY_QUOTE, WRONG_WIDTH
from crowdtrace.tabular.table import UNDECODABLE, TextTable

log = logging.getLogger(__name__)

REPEATED = "repeated id"

_LONGEST_RECORD_CHARACTERS = 10_000
REMEDIES = {
    UNDECODABLE: "If the file is not UTF-8, name its --encoding, such as cp1252.",
    WRONG_WIDTH: "A cell that holds the separator must be in quotes.",
    STRAY_QUOTE: "A quote inside a quoted cell must be doubled.",
}


class RowValidator:
    """Works on tables that have each row's `position` in its file, and its `problem`, if any."""

    def __init__(self, con: Connection) -> None:
        self._con = con
        self._sources: dict[str, TextTable] = {}
        con.execute(
            "CREATE TABLE dropped (parsed VARCHAR, position BIGINT, table_name VARCHAR, reason VARCHAR, "
            "faulty BOOLEAN, kept_aside BOOLEAN)"
        )

    def sift(
        self, parsed: str, source: TextTable, table_name: str, key: Sequence[str], order: str = "position"
    ) -> None:
        """Set aside the faulty rows, and of the sound rows with one key all but the first in `order`."""
        self._sources[parsed] = source
        keys = ", ".join(key)
        self._con.execute(
            f"""
            INSERT INTO dropped
            SELECT '{parsed}', position, {table_name}, problem, true, true FROM {parsed}
            WHERE problem IS NOT NULL;

            -- Grouping hashes first keeps the ids themselves out of memory.
            INSERT INTO dropped
            SELECT '{parsed}', position, {table_name}, '{REPEATED}', false, true FROM {parsed}
            WHERE problem IS NULL
                AND hash({keys}) IN (SELECT hash({keys}) FROM {parsed} GROUP BY 1 HAVING count(*) > 1)
            QUALIFY row_number() OVER (PARTITION BY {keys} ORDER BY {order}) > 1;
            """
        )

    def drop(self, parsed: str, reason: str, condition: str) -> None:
        """Count, but do not keep, rows that such a file normally has and that we have no use for."""
        self._con.execute(
            f"INSERT INTO dropped SELECT '{parsed}', position, NULL, {literal(reason)}, false, false "
            f"FROM {self.kept(parsed)} WHERE {condition}"
        )

    def kept(self, parsed: str) -> str:
        dropped = f"(SELECT position FROM dropped WHERE parsed = '{parsed}')"
        return f"(FROM {parsed} ANTI JOIN {dropped} USING (position))"

    def write(self, batch: Batch) -> dict[str, int]:
        """Stage the report of what was dropped, and return the number of rows for each reason."""
        con = self._con
        located = " UNION ALL ".join(
            f"""
            SELECT parsed, table_name, reason, faulty, line,
                {literal(f"{source.file.name}, {source.unit} ")} || line AS location,
                left({source.record}, {_LONGEST_RECORD_CHARACTERS}) AS record
            FROM {source.rows} JOIN (FROM dropped WHERE parsed = '{parsed}' AND kept_aside) USING (position)
            """
            for parsed, source in self._sources.items()
        )
        con.execute(f"CREATE TABLE aside AS {located}")
        batch.write_rows(con, "set_aside", "SELECT * EXCLUDE (parsed, line) FROM aside ORDER BY parsed, line")
        reasons = (
            "SELECT if(faulty, 'set aside: ', '') || reason AS reason, count(*) AS records "
            "FROM dropped GROUP BY 1 ORDER BY 2 DESC, 1"
        )
        batch.write_rows(con, "dropped_records", reasons)
        faults = con.execute(
            "SELECT parsed, reason, count(*), min(line), arg_min(left(record, 200), line) FROM aside "
            "WHERE faulty GROUP BY ALL ORDER BY 1, 4"
        )
        for parsed, reason, rows, line, record in faults.fetchall():
            others = f" (and {rows - 1:,} more)" if rows > 1 else ""
            place = self._sources[parsed].place(line)
            log.warning(
                "Set aside %s%s: %s. %s\n  %r", place, others, reason, REMEDIES.get(reason, ""), record
            )
        return dict(con.execute(reasons).fetchall())
