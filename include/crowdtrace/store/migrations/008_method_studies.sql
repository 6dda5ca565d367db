-- The sample of standing verdicts that the `deletions` study looked up again. It changes no verdict.
CREATE TABLE verdict_rechecks (
    night DATE,
    study VARCHAR,
    source VARCHAR,
    platform VARCHAR,
    account_id VARCHAR,
    post_id VARCHAR,
    episode INTEGER,
    cause VARCHAR,
    -- 'holds', 'back', 'other cause', 'account away' or 'no answer'. The last two count neither way.
    outcome VARCHAR,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

-- Of the nodes that led a graph's last crawl or the one before, those whose place by Urank changed most.
CREATE TABLE rank_moves (
    night DATE,
    study VARCHAR,
    graph VARCHAR,
    node VARCHAR,
    -- Either is null if that crawl did not rank the node.
    place_before BIGINT,
    place BIGINT,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);
