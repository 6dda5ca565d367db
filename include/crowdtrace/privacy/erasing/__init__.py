"""Finding and removing what is stored about a person."""
