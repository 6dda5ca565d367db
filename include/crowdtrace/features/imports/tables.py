"""What publishing an import notes, so that the import can be undone."""

from crowdtrace.features.posts import TABLES as POST_TABLES
from crowdtrace.store.tables import BATCH_ID, Erase, Period, Table, plain, unshared

_POSTS = next(table for table in POST_TABLES if table.name == "posts")

TABLES = (
    Table("shared_rows", "A batch that brought a row which an import brought too.", schema="internal").of(
        plain("table_name", "The row's table."),
        unshared("key_digest", "A digest of the row's key.", Erase.KEEP),
        BATCH_ID.reused_as("batch_id", "The batch."),
    ),
    Table(
        "replaced_posts",
        "A post as it was before an import changed it.",
        schema="internal",
        expiry=(Period.POST, "text"),
    ).of(*_POSTS.columns, BATCH_ID.reused_as("replaced_by", "The import's batch.")),
)
