"""Which words go with removal: removed posts, compared with the same accounts' other posts."""
