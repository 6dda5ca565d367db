"""Finding persons, and pairs of them, in text."""
