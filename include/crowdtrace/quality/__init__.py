"""The checks, and the gate that decides whether a batch is published."""
