"""Pseudonyms, and scrubbing text for a shared export."""
