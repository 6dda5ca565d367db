-- features/imports/tables.py describes these columns.
CREATE TABLE internal.shared_rows (table_name VARCHAR, key_digest UHUGEINT, batch_id VARCHAR);

-- A migration that adds a column to `posts` must add it here too.
CREATE TABLE internal.replaced_posts AS SELECT *, NULL::VARCHAR AS replaced_by FROM posts LIMIT 0;
