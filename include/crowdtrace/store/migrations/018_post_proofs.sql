-- features/deletions/tables.py describes these columns.
CREATE TABLE post_proofs (
    platform VARCHAR,
    account_id VARCHAR,
    post_id VARCHAR,
    cid VARCHAR,
    state VARCHAR,
    signed_at TIMESTAMPTZ,
    problem VARCHAR,
    evidence JSON,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);
