"""Merging a batch's rows into a table, with the same result in whatever order batches arrive.

The newest observation wins, and an absent field never erases a known one. For that to hold in any order,
a field that outlives its observation must remember its own time: `carried_from` does. Equal times go to the
greater value, and to the greater batch id.
"""

from crowdtrace.store._batch import DERIVED_COLUMNS, Batch, staged_columns
from crowdtrace.store._sql import Connection, literal, scalar
from crowdtrace.store._tables import Table

_NEWER = "(new.observed_at, new.batch_id) > (old.observed_at, old.batch_id)"


def merge(con: Connection, batch: Batch, table: Table) -> None:
    # To keep their order, DuckDB would compress the new rows once more when it checkpoints.
    con.execute("SET preserve_insertion_order = false")
    columns = list(staged_columns(table.name))
    fields = [name for name in columns if name not in (*table.key, "observed_at", *DERIVED_COLUMNS)]
    selected = [*(f'"{name}"' for name in columns), f"{literal(batch.id)} AS batch_id"]
    if table.newest == "field":
        selected.append("observed_at AS first_seen_at")
        update = f"THEN UPDATE SET {_by_field(fields)}"
    else:
        replaced = [*fields, "observed_at", "batch_id"]
        update = f"AND {_NEWER} THEN UPDATE SET " + ", ".join(f'"{name}" = new."{name}"' for name in replaced)
    incoming = f"SELECT {', '.join(selected)} FROM {batch.rows(table.history_of or table.name)}"
    target = f"{table.schema}.{table.name}"
    if scalar(con, f"SELECT 1 FROM {target} LIMIT 1") is None:
        con.execute(f"INSERT INTO {target} BY NAME {incoming}")
        return
    same_key = " AND ".join(
        f'old."{name}" {"IS NOT DISTINCT FROM" if name in table.optional_key else "="} new."{name}"'
        for name in table.key
    )
    con.execute(
        f"MERGE INTO {target} AS old USING ({incoming}) AS new ON {same_key} "
        f"WHEN MATCHED {update} WHEN NOT MATCHED THEN INSERT BY NAME"
    )


def _by_field(fields: list[str]) -> str:
    newest = "greatest(old.observed_at, new.observed_at)"
    assignments, carried = [], []
    for name in fields:
        old, new = f'old."{name}"', f'new."{name}"'
        old_at = f"coalesce(old.carried_from['{name}'], old.observed_at)"
        new_wins = f"{new} IS NOT NULL AND ({old} IS NULL OR (new.observed_at, {new}) > ({old_at}, {old}))"
        assignments.append(f'"{name}" = CASE WHEN {new_wins} THEN {new} ELSE {old} END')
        seen_at = f"CASE WHEN {new_wins} THEN new.observed_at WHEN {old} IS NOT NULL THEN {old_at} END"
        carried.append(f"('{name}', {seen_at})")
    older = f"list_filter([{', '.join(carried)}], lambda entry: entry[2] < {newest})"
    return ", ".join(
        [
            *assignments,
            f"carried_from = map_from_entries(nullif({older}, []))",
            f"observed_at = {newest}",
            "first_seen_at = least(old.first_seen_at, new.observed_at)",
            f"batch_id = CASE WHEN {_NEWER} THEN new.batch_id ELSE old.batch_id END",
        ]
    )
