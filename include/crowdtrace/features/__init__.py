"""The list of features. Each is a folder here, whose `__init__.py` lists all that others may import."""

FEATURES = (
    "posts",
    "deletions",
    "people",
    "links",
    "evaluation",
    "imports",
    "networks",
    "deposit",
    "sources",
)
