"""Taking a query's rows out of the store at the store's own pace, so that no slow writer holds its lock."""

import weakref
from collections import Counter
from collections.abc import Iterator
from tempfile import TemporaryFile

import duckdb
import pyarrow as pa

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.exports.content import BATCH_ROWS, Rows
from crowdtrace.store.sql import Connection, Parameters, limit_memory, use_low_memory


def spool(home: Home, con: Connection, query: str, parameters: Parameters = None) -> Rows:
    """The rows wait in a nameless file in the home, which goes when nothing refers to them."""
    try:
        use_low_memory(con, home)
        return _drain(home, con, query, parameters)
    except (duckdb.OutOfMemoryException, OSError) as error:
        # Arrow passes on what goes wrong after the first batch as an OSError.
        if "Out of Memory" not in str(error):
            raise
    finally:
        limit_memory(con, home)
        con.execute("RESET threads")
    return _drain(home, con, query, parameters)


def _drain(home: Home, con: Connection, query: str, parameters: Parameters) -> Rows:
    result = con.sql(query, params=parameters)
    for name, uses in Counter(map(str.casefold, result.columns)).items():
        if uses > 1:
            raise InputError(f"Two columns are called {name!r}. Rename one with AS.")
    file, count = TemporaryFile(dir=home.folder("tmp")), 0  # noqa: SIM115

    def batches() -> Iterator[pa.RecordBatch]:
        stored = pa.ipc.open_file(file)
        return map(stored.get_batch, range(stored.num_record_batches))

    weakref.finalize(batches, file.close)
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    # A reader that stays open keeps the store's file locked.
    reader: pa.RecordBatchReader = result.to_arrow_reader(BATCH_ROWS)
    with reader:
        schema = reader.schema
        with pa.ipc.new_file(file, schema, options=options) as writer:
            for batch in reader:
                writer.write_batch(batch)
                count += batch.num_rows
    return Rows(schema, count, batches)
