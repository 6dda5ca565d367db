-- How many of `comment_count` are answers, where a platform tells the two apart.
ALTER TABLE posts ADD COLUMN answer_count BIGINT;

ALTER TABLE internal.listings ADD COLUMN audit BOOLEAN;

-- Every post that a crawl's audit sample could have drawn. posts/_audit_sample.py describes the draw.
CREATE TABLE internal.audit_frames (
    platform VARCHAR,
    account_id VARCHAR,
    post_id VARCHAR,
    -- 'drawn', 'failed' if it was drawn and could not be read, or 'not drawn'.
    state VARCHAR,
    inclusion_probability DOUBLE,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

-- Each account's latest sample. The rows that an earlier crawl of another period left do not belong to it.
CREATE VIEW audit_sample AS
FROM internal.audit_frames QUALIFY batch_id = max(batch_id) OVER (PARTITION BY platform, account_id);
