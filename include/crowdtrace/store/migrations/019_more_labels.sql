-- features/posts/part_tables.py describes these columns.
CREATE TABLE account_labels (
    platform VARCHAR,
    account_id VARCHAR,
    labeler VARCHAR,
    value VARCHAR,
    applied_at TIMESTAMPTZ,
    withdrawn_at TIMESTAMPTZ,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

CREATE TABLE comment_labels (
    platform VARCHAR,
    account_id VARCHAR,
    post_id VARCHAR,
    comment_id VARCHAR,
    labeler VARCHAR,
    value VARCHAR,
    applied_at TIMESTAMPTZ,
    withdrawn_at TIMESTAMPTZ,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);
