"""Staging and the ledger across several machines."""
