"""One file about one post, which a stranger can check with no store and no network."""
