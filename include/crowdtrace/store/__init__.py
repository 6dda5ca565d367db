"""The DuckDB store, the staged batches that feed it, and the request ledger."""
