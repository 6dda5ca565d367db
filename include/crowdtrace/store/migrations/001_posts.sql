-- Schema `main` is public and documented in docs/tables.md. Schema `internal` is bookkeeping.
-- Keys are in _tables.py: without primary keys, merging is faster and the file is smaller.
CREATE SCHEMA internal;

CREATE TABLE internal.format (version INTEGER NOT NULL);

CREATE TABLE batches (
    batch_id VARCHAR NOT NULL,
    stage VARCHAR NOT NULL,
    source VARCHAR NOT NULL,
    state VARCHAR NOT NULL,
    run_id VARCHAR NOT NULL,
    parameters JSON NOT NULL,
    inputs JSON NOT NULL,
    code_version VARCHAR NOT NULL,
    simulated BOOLEAN NOT NULL,
    created_at TIMESTAMPTZ NOT NULL,
    requests BIGINT NOT NULL,
    row_counts MAP(VARCHAR, BIGINT) NOT NULL,
    note VARCHAR,
    decided_at TIMESTAMPTZ NOT NULL,
    decided_by VARCHAR,
    reason VARCHAR
);

CREATE TABLE quality_results (
    batch_id VARCHAR NOT NULL,
    stage VARCHAR NOT NULL,
    check_name VARCHAR NOT NULL,
    severity VARCHAR NOT NULL,
    passed BOOLEAN NOT NULL,
    observed DOUBLE NOT NULL,
    bound VARCHAR NOT NULL,
    threshold DOUBLE NOT NULL,
    unit VARCHAR NOT NULL,
    description VARCHAR NOT NULL,
    audited_at TIMESTAMPTZ NOT NULL
);

CREATE TABLE dropped_records (batch_id VARCHAR, reason VARCHAR, records BIGINT);

CREATE TABLE set_aside (
    batch_id VARCHAR,
    table_name VARCHAR,
    reason VARCHAR,
    faulty BOOLEAN,
    location VARCHAR,
    record VARCHAR
);

CREATE TABLE accounts (
    platform VARCHAR,
    account_id VARCHAR,
    handle VARCHAR,
    display_name VARCHAR,
    follower_count BIGINT,
    post_count BIGINT,
    opted_out BOOLEAN,
    observed_at TIMESTAMPTZ,
    first_seen_at TIMESTAMPTZ,
    carried_from MAP(VARCHAR, STRUCT(observed_at TIMESTAMPTZ, batch_id VARCHAR)),
    batch_id VARCHAR
);

CREATE TABLE account_counts (
    platform VARCHAR,
    account_id VARCHAR,
    follower_count BIGINT,
    post_count BIGINT,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

CREATE TABLE source_accounts (
    source VARCHAR,
    platform VARCHAR,
    given_as VARCHAR,
    account_id VARCHAR,
    state VARCHAR,
    problem VARCHAR,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

CREATE TABLE posts (
    platform VARCHAR,
    account_id VARCHAR,
    post_id VARCHAR,
    created_at TIMESTAMPTZ,
    listed_at TIMESTAMPTZ,
    text VARCHAR,
    url VARCHAR,
    author_id VARCHAR,
    reply_to_id VARCHAR,
    like_count BIGINT,
    comment_count BIGINT,
    repost_count BIGINT,
    quote_count BIGINT,
    view_count BIGINT,
    last_activity_at TIMESTAMPTZ,
    input_row BIGINT,
    observed_at TIMESTAMPTZ,
    first_seen_at TIMESTAMPTZ,
    carried_from MAP(VARCHAR, STRUCT(observed_at TIMESTAMPTZ, batch_id VARCHAR)),
    batch_id VARCHAR
);

CREATE TABLE post_counts (
    platform VARCHAR,
    account_id VARCHAR,
    post_id VARCHAR,
    like_count BIGINT,
    comment_count BIGINT,
    repost_count BIGINT,
    quote_count BIGINT,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

CREATE TABLE post_media (
    platform VARCHAR,
    account_id VARCHAR,
    post_id VARCHAR,
    position INTEGER,
    kind VARCHAR,
    url VARCHAR,
    alt_text VARCHAR,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

CREATE TABLE comments (
    platform VARCHAR,
    account_id VARCHAR,
    post_id VARCHAR,
    comment_id VARCHAR,
    parent_id VARCHAR,
    depth INTEGER,
    kind VARCHAR,
    author_id VARCHAR,
    author_handle VARCHAR,
    created_at TIMESTAMPTZ,
    text VARCHAR,
    like_count BIGINT,
    observed_at TIMESTAMPTZ,
    first_seen_at TIMESTAMPTZ,
    carried_from MAP(VARCHAR, STRUCT(observed_at TIMESTAMPTZ, batch_id VARCHAR)),
    batch_id VARCHAR
);

CREATE TABLE likes (
    platform VARCHAR,
    account_id VARCHAR,
    post_id VARCHAR,
    comment_id VARCHAR,
    user_id VARCHAR,
    user_handle VARCHAR,
    created_at TIMESTAMPTZ,
    observed_at TIMESTAMPTZ,
    first_seen_at TIMESTAMPTZ,
    carried_from MAP(VARCHAR, STRUCT(observed_at TIMESTAMPTZ, batch_id VARCHAR)),
    batch_id VARCHAR
);

-- One row per walk down an account's feed. posts/_walks.py describes the columns.
CREATE TABLE internal.feed_walks (
    platform VARCHAR,
    account_id VARCHAR,
    walk_id VARCHAR,
    with_replies BOOLEAN,
    dated BOOLEAN,
    since TIMESTAMPTZ,
    until TIMESTAMPTZ,
    down_to TIMESTAMPTZ,
    started_at TIMESTAMPTZ,
    cursor VARCHAR,
    finished BOOLEAN,
    posts BIGINT,
    expected_posts BIGINT,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

-- One row per list of likes or comments that a crawl has begun. posts/_listing.py describes the columns.
CREATE TABLE internal.listings (
    platform VARCHAR,
    account_id VARCHAR,
    post_id VARCHAR,
    kind VARCHAR,
    subject_id VARCHAR,
    depth INTEGER,
    state VARCHAR,
    advertised BIGINT,
    fetched BIGINT,
    cursor VARCHAR,
    started_at TIMESTAMPTZ,
    recrawl BOOLEAN,
    known BIGINT,
    known_at TIMESTAMPTZ,
    problem VARCHAR,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

CREATE VIEW post_crawls AS
WITH counted AS (
    SELECT *,
        CASE
            WHEN state != 'done' THEN known + fetched
            WHEN known > 0 AND advertised > 0 THEN advertised
            ELSE greatest(advertised, known + fetched)
        END AS covered
    FROM internal.listings
)
SELECT platform, account_id, post_id,
    CASE
        WHEN bool_or(state = 'unavailable' AND subject_id = post_id) THEN 'unavailable'
        WHEN bool_or(state = 'open') THEN 'partial'
        ELSE 'complete'
    END AS state,
    coalesce(max(covered) FILTER (kind = 'likes' AND subject_id = post_id), 0) AS likes_covered,
    coalesce(max(covered) FILTER (kind = 'comments' AND subject_id = post_id), 0) AS comments_covered,
    max(problem) AS problem,
    max(observed_at) AS crawled_at,
    arg_max(batch_id, observed_at) AS batch_id
FROM counted
GROUP BY platform, account_id, post_id;

CREATE VIEW post_coverage AS
SELECT platform, account_id, post_id,
    coalesce(like_count, 0) + coalesce(comment_count, 0) AS interactions,
    least(coalesce(like_count, 0), coalesce(likes_covered, 0))
        + least(coalesce(comment_count, 0), coalesce(comments_covered, 0)) AS interactions_covered,
    CASE
        -- A harvest has listed the post since a crawl failed to find it.
        WHEN state = 'unavailable' AND posts.observed_at > crawled_at THEN 'partial'
        WHEN state IS NOT NULL THEN state
        WHEN like_count = 0 AND comment_count = 0 THEN 'empty'
        ELSE 'uncrawled'
    END AS state
FROM posts LEFT JOIN post_crawls USING (platform, account_id, post_id);
