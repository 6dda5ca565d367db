-- The features' tables.py describe these columns.
CREATE TABLE topic_posts (
    source VARCHAR,
    platform VARCHAR,
    account_id VARCHAR,
    post_id VARCHAR,
    topic VARCHAR,
    forgotten_at TIMESTAMPTZ,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

CREATE TABLE internal.tag_walks (
    source VARCHAR,
    platform VARCHAR,
    walk_id VARCHAR,
    tag VARCHAR,
    since TIMESTAMPTZ,
    until TIMESTAMPTZ,
    cursor VARCHAR,
    finished BOOLEAN,
    problem VARCHAR,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

CREATE TABLE stream_events (
    platform VARCHAR,
    account_id VARCHAR,
    post_id VARCHAR,
    event_id VARCHAR,
    kind VARCHAR,
    happened_at TIMESTAMPTZ,
    made_at TIMESTAMPTZ,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

CREATE TABLE internal.label_events (
    platform VARCHAR,
    account_id VARCHAR,
    post_id VARCHAR,
    labeler VARCHAR,
    value VARCHAR,
    made_at TIMESTAMPTZ,
    negated BOOLEAN,
    expires_at TIMESTAMPTZ,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

CREATE TABLE internal.heeded_events (
    platform VARCHAR,
    account_id VARCHAR,
    post_id VARCHAR,
    about VARCHAR,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

CREATE TABLE internal.stream_spans (
    source VARCHAR,
    platform VARCHAR,
    kind VARCHAR,
    address VARCHAR,
    account_id VARCHAR,
    started_at TIMESTAMPTZ,
    ended_at TIMESTAMPTZ,
    seq BIGINT,
    rev VARCHAR,
    gap_before VARCHAR,
    problem VARCHAR,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

ALTER TABLE internal.suspicions ADD COLUMN deleted_at TIMESTAMPTZ;
ALTER TABLE internal.suspicions ADD COLUMN taken_down_at TIMESTAMPTZ;
ALTER TABLE watched_accounts ADD COLUMN poll_seconds DOUBLE;

-- The suspicion has the exact times, so an event that comes after the verdict dates it too.
CREATE OR REPLACE VIEW deletions AS
WITH timed AS (
    SELECT v.*, seen_again_at, CASE
            WHEN v.conclusion = 'takedown' THEN taken_down_at
            WHEN v.conclusion IN ('erased', 'record not found') THEN deleted_at
        END AS went_at
    FROM internal.verdicts v LEFT JOIN internal.suspicions USING (platform, account_id, post_id, episode)
    WHERE v.original_id IS NULL
)
SELECT platform, account_id, post_id, episode, cause, certainty, basis,
    coalesce(went_at, last_seen_at) AS last_seen_at, coalesce(went_at, first_missing_at) AS first_missing_at,
    confirmed_at, seen_again_at AS restored_at, evidence, batch_id,
    CASE WHEN went_at IS NULL THEN NULL WHEN conclusion = 'takedown' THEN 'label' ELSE 'stream' END AS timed_by
FROM timed;

-- The source whose rounds look into an account's missing posts.
CREATE VIEW internal.watching AS
SELECT platform, account_id, arg_min(source, precedence) AS source, min(precedence) = 1 AS by_topic FROM (
    SELECT platform, account_id, source, if(watched_until IS NULL, 0, 2) AS precedence FROM watched_accounts
    UNION ALL
    SELECT platform, account_id, arg_max(source, (observed_at, source)), 1 FROM topic_posts GROUP BY ALL
) GROUP BY ALL;

-- A post that was made within a span, and that the stream did not bring: a poll found it, or only its deletion
-- came. The stream may have been deaf from the account's event before to the one after.
CREATE VIEW internal.stream_misses AS
WITH spans AS (
    FROM internal.stream_spans WHERE kind = 'accounts'
), made AS (
    SELECT platform, account_id, post_id, listed_at AS made_at, first_seen_at AS made_by, true AS was_polled
    FROM posts SEMI JOIN spans USING (platform, account_id) WHERE reply_to_id IS NULL
    UNION ALL
    SELECT platform, account_id, post_id, made_at, happened_at, false FROM stream_events WHERE kind = 'delete'
), missed AS (
    SELECT source, m.* FROM made m JOIN spans s ON s.platform = m.platform AND s.account_id = m.account_id
        AND made_at > started_at AND made_at <= made_by AND made_by <= ended_at
    ANTI JOIN (FROM stream_events WHERE kind IN ('create', 'update')) e
        ON e.platform = m.platform AND e.account_id = m.account_id AND e.post_id = m.post_id
)
SELECT source, m.platform, m.account_id, m.post_id, bool_or(was_polled) AS was_polled,
    coalesce(max(happened_at) FILTER (happened_at <= m.made_at), '-infinity') AS started_at,
    coalesce(min(happened_at) FILTER (happened_at >= made_by), 'infinity') AS ended_at
FROM missed m LEFT JOIN stream_events e ON e.platform = m.platform AND e.account_id = m.account_id
GROUP BY source, m.platform, m.account_id, m.post_id;

-- Each span, cut at the stretches in which the stream missed a post.
CREATE VIEW internal.stream_stretches AS
WITH edges AS (
    SELECT source, platform, kind, if(kind = 'labels', address, NULL) AS labeler, account_id,
        unnest([started_at, ended_at]) AS moment, unnest([1, -1]) AS spans, 0 AS misses
    FROM internal.stream_spans WHERE kind != 'network' AND ended_at > started_at
    UNION ALL
    SELECT source, platform, 'accounts', NULL, account_id, unnest([started_at, ended_at]), 0, unnest([1, -1])
    FROM internal.stream_misses
), steps AS (
    SELECT source, platform, kind, labeler, account_id, moment, sum(spans) AS spans, sum(misses) AS misses
    FROM edges GROUP BY ALL
)
SELECT source, platform, kind, labeler, account_id, moment AS started_at, lead(moment) OVER so_far AS ended_at,
    sum(misses) OVER so_far = 0 AS is_whole
FROM steps WINDOW so_far AS (PARTITION BY source, platform, kind, labeler, account_id ORDER BY moment)
QUALIFY sum(spans) OVER so_far > 0;

CREATE VIEW stream_periods AS SELECT * EXCLUDE (is_whole) FROM internal.stream_stretches WHERE is_whole;

CREATE VIEW stream_gaps AS
SELECT source, platform, kind, labeler, account_id, before AS started_at, started_at AS ended_at,
    coalesce(gap_before, 'the stream was not read') AS reason
FROM (
    SELECT *, if(kind = 'labels', address, NULL) AS labeler, max(ended_at) OVER (
        PARTITION BY source, platform, kind, if(kind = 'labels', address, NULL), account_id ORDER BY started_at
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS before
    FROM internal.stream_spans WHERE kind != 'network'
) WHERE before < started_at
UNION ALL
SELECT * EXCLUDE (is_whole), 'the stream did not bring a post that was made then'
FROM internal.stream_stretches WHERE NOT is_whole;

CREATE OR REPLACE VIEW watched_posts AS
SELECT platform, account_id, post_id, listed_at, p.first_seen_at,
    greatest(coalesce(carried_from['listed_at'].observed_at, p.observed_at), t.observed_at, s.observed_at)
        AS last_seen_at,
    listed_at BETWEEN watched_since AND coalesce(watched_until, 'infinity') AND (NOT EXISTS (
        FROM watch_gaps g WHERE (g.platform, g.account_id) = (p.platform, p.account_id)
            AND listed_at > started_at AND listed_at < coalesce(ended_at, 'infinity')
    ) OR EXISTS (
        FROM stream_periods c WHERE c.platform = p.platform AND c.account_id = p.account_id
            AND listed_at BETWEEN started_at AND ended_at
    )) AS created_while_watched
FROM posts p
JOIN watched_accounts USING (platform, account_id)
LEFT JOIN (SELECT platform, account_id, unnest(post_ids) AS post_id, observed_at FROM internal.timelines) t
    USING (platform, account_id, post_id)
LEFT JOIN (FROM internal.sightings WHERE kind = 'listed') s USING (platform, account_id, post_id);
