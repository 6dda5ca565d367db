-- Commenters and likers whom a crawl saw opted out after their rows were stored. features/posts/publishing.py fills it.
CREATE TABLE internal.opt_outs (
    id_digest VARCHAR,
    platform VARCHAR,
    user_id VARCHAR,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);
