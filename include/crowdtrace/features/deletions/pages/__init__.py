"""The Deletions page."""
