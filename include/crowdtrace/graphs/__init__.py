"""Graphs of what the store holds."""
