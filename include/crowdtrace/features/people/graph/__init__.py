"""Person graphs over time."""
