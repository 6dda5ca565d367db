-- features/posts/tables.py and part_tables.py describe these columns.
ALTER TABLE accounts ADD COLUMN attributes JSON;

ALTER TABLE posts ADD COLUMN language VARCHAR;
ALTER TABLE posts ADD COLUMN quoted_id VARCHAR;
ALTER TABLE posts ADD COLUMN quoted_author_id VARCHAR;
ALTER TABLE posts ADD COLUMN cid VARCHAR;
ALTER TABLE posts ADD COLUMN parts_seen_at TIMESTAMPTZ;
ALTER TABLE posts ADD COLUMN attributes JSON;

ALTER TABLE comments ADD COLUMN language VARCHAR;
ALTER TABLE comments ADD COLUMN quoted_id VARCHAR;
ALTER TABLE comments ADD COLUMN quoted_author_id VARCHAR;
ALTER TABLE comments ADD COLUMN cid VARCHAR;
ALTER TABLE comments ADD COLUMN parts_seen_at TIMESTAMPTZ;

ALTER TABLE post_media ADD COLUMN vote_count BIGINT;

CREATE TABLE reposts (
    platform VARCHAR,
    account_id VARCHAR,
    post_id VARCHAR,
    account_handle VARCHAR,
    user_id VARCHAR,
    user_handle VARCHAR,
    repost_id VARCHAR,
    created_at TIMESTAMPTZ,
    missing_at TIMESTAMPTZ,
    observed_at TIMESTAMPTZ,
    first_seen_at TIMESTAMPTZ,
    carried_from MAP(VARCHAR, STRUCT(observed_at TIMESTAMPTZ, batch_id VARCHAR)),
    batch_id VARCHAR
);

CREATE TABLE post_links (
    platform VARCHAR,
    account_id VARCHAR,
    post_id VARCHAR,
    comment_id VARCHAR,
    url VARCHAR,
    domain VARCHAR,
    is_current BOOLEAN DEFAULT true,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

CREATE TABLE post_tags (
    platform VARCHAR,
    account_id VARCHAR,
    post_id VARCHAR,
    comment_id VARCHAR,
    tag VARCHAR,
    is_current BOOLEAN DEFAULT true,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

CREATE TABLE post_mentions (
    platform VARCHAR,
    account_id VARCHAR,
    post_id VARCHAR,
    comment_id VARCHAR,
    user_id VARCHAR,
    handle VARCHAR,
    is_current BOOLEAN DEFAULT true,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

CREATE TABLE post_labels (
    platform VARCHAR,
    account_id VARCHAR,
    post_id VARCHAR,
    labeler VARCHAR,
    value VARCHAR,
    applied_at TIMESTAMPTZ,
    withdrawn_at TIMESTAMPTZ,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);
