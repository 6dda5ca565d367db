"""Telling people about new deletions and held verdicts."""
