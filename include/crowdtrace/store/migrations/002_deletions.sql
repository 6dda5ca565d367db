-- Sightings of the text of each post that has had more than one. store/_versions.py fills it.
CREATE TABLE internal.texts (
    platform VARCHAR,
    account_id VARCHAR,
    post_id VARCHAR,
    text VARCHAR,
    observed_at TIMESTAMPTZ
);

CREATE TABLE saved_images (
    platform VARCHAR,
    account_id VARCHAR,
    post_id VARCHAR,
    position INTEGER,
    url VARCHAR,
    state VARCHAR,
    file VARCHAR,
    bytes BIGINT,
    problem VARCHAR,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

CREATE TABLE watched_accounts (
    platform VARCHAR,
    account_id VARCHAR,
    source VARCHAR,
    state VARCHAR,
    events INTEGER,
    polls BIGINT,
    watched_since TIMESTAMPTZ,
    polled_at TIMESTAMPTZ,
    due_by TIMESTAMPTZ,
    problem VARCHAR,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

CREATE TABLE account_events (
    platform VARCHAR,
    account_id VARCHAR,
    number INTEGER,
    kind VARCHAR,
    last_seen_at TIMESTAMPTZ,
    evidence JSON,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

CREATE TABLE lookups (
    platform VARCHAR,
    account_id VARCHAR,
    post_id VARCHAR,
    episode INTEGER,
    finding VARCHAR,
    evidence JSON,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

-- Each account's last whole poll. The lists run in parallel; deletions/_timeline.py describes them.
CREATE TABLE internal.timelines (
    platform VARCHAR,
    account_id VARCHAR,
    covered_after DOUBLE,
    post_ids VARCHAR[],
    places DOUBLE[],
    fingerprints BIGINT[],
    original_ids VARCHAR[],
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

-- When a post was last 'listed', other than by the last poll; when its 'host' last served it; and when the
-- host was last 'tried' in vain.
CREATE TABLE internal.sightings (
    platform VARCHAR,
    account_id VARCHAR,
    post_id VARCHAR,
    kind VARCHAR,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

-- One row per time that a post went missing. deletions/_suspicion.py describes the columns.
CREATE TABLE internal.suspicions (
    platform VARCHAR,
    account_id VARCHAR,
    post_id VARCHAR,
    episode INTEGER,
    original_id VARCHAR,
    suspected_at TIMESTAMPTZ,
    last_seen_at TIMESTAMPTZ,
    first_missing_at TIMESTAMPTZ,
    finding VARCHAR,
    conclusion VARCHAR,
    concluded_at TIMESTAMPTZ,
    seen_again_at TIMESTAMPTZ,
    checked_at TIMESTAMPTZ,
    problem VARCHAR,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

-- The conclusions that have passed the gate. A repost's has an original_id.
CREATE TABLE internal.verdicts (
    platform VARCHAR,
    account_id VARCHAR,
    post_id VARCHAR,
    episode INTEGER,
    original_id VARCHAR,
    conclusion VARCHAR,
    cause VARCHAR,
    certainty VARCHAR,
    basis VARCHAR,
    last_seen_at TIMESTAMPTZ,
    first_missing_at TIMESTAMPTZ,
    confirmed_at TIMESTAMPTZ,
    evidence JSON,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

CREATE TABLE internal.closed_gaps (
    platform VARCHAR,
    account_id VARCHAR,
    started_at TIMESTAMPTZ,
    ended_at TIMESTAMPTZ,
    reason VARCHAR,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

-- A restoration is an observation, so it shows at once, whatever the gate is holding.
CREATE VIEW deletions AS
SELECT platform, account_id, post_id, episode, cause, certainty, basis, v.last_seen_at, v.first_missing_at,
    confirmed_at, seen_again_at AS restored_at, evidence, v.batch_id
FROM internal.verdicts v LEFT JOIN internal.suspicions USING (platform, account_id, post_id, episode)
WHERE v.original_id IS NULL;

CREATE VIEW repost_removals AS
SELECT platform, account_id, post_id AS repost_id, episode, v.original_id,
    if(v.conclusion = 'original gone', 'original', 'repost') AS removed, certainty, basis, v.last_seen_at,
    v.first_missing_at, confirmed_at, seen_again_at AS restored_at, evidence, v.batch_id
FROM internal.verdicts v LEFT JOIN internal.suspicions USING (platform, account_id, post_id, episode)
WHERE v.original_id IS NOT NULL;

-- A batch of verdicts speaks for all that its accounts had lost up to a time, whenever that is confirmed.
-- Only a takedown label that turns up later overrules a rejection.
CREATE VIEW internal.rulings AS
SELECT batch_id, state, parameters->>'platform' AS platform,
    unnest((parameters->'accounts')::VARCHAR[]) AS account_id, (parameters->>'up_to')::TIMESTAMPTZ AS up_to,
    (parameters->>'concluded_by')::TIMESTAMPTZ AS concluded_by
FROM batches
WHERE stage = 'verdicts' AND (state != 'published' OR (parameters->>'burst')::BOOLEAN);

CREATE VIEW suspects AS
WITH ruled AS (
    SELECT platform, account_id, post_id, episode,
        arg_min(state, up_to) AS ruling, arg_min(r.batch_id, up_to) AS ruling_batch_id
    FROM internal.suspicions JOIN internal.rulings r USING (platform, account_id)
    WHERE suspected_at <= up_to AND concluded_at IS NOT NULL
        AND NOT (state = 'rejected' AND conclusion = 'takedown' AND concluded_at > concluded_by)
    GROUP BY ALL
)
SELECT platform, account_id, post_id, episode,
    CASE
        WHEN ruling IN ('held', 'rejected') THEN ruling
        WHEN conclusion IS NOT NULL THEN 'awaiting the gate'
        ELSE 'open'
    END AS state,
    last_seen_at, first_missing_at, finding, checked_at, problem,
    coalesce(if(ruling IN ('held', 'rejected'), ruling_batch_id, NULL), batch_id) AS batch_id
FROM internal.suspicions
LEFT JOIN ruled USING (platform, account_id, post_id, episode)
ANTI JOIN internal.verdicts USING (platform, account_id, post_id, episode)
WHERE original_id IS NULL AND (seen_again_at IS NULL OR conclusion IS NOT NULL);

CREATE VIEW watch_gaps AS
SELECT platform, account_id, started_at, ended_at, reason FROM internal.closed_gaps
UNION ALL
SELECT platform, account_id, coalesce(polled_at, watched_since), NULL,
    coalesce(problem, 'the watch was not running, or its budget was spent')
FROM watched_accounts WHERE problem IS NOT NULL OR due_by < now();

CREATE VIEW watched_posts AS
SELECT platform, account_id, post_id, listed_at, p.first_seen_at,
    greatest(coalesce(carried_from['listed_at'].observed_at, p.observed_at), t.observed_at, s.observed_at)
        AS last_seen_at,
    listed_at >= watched_since AND NOT EXISTS (
        FROM watch_gaps g WHERE (g.platform, g.account_id) = (p.platform, p.account_id)
            AND listed_at > started_at AND listed_at < coalesce(ended_at, 'infinity')
    ) AS created_while_watched
FROM posts p
JOIN watched_accounts USING (platform, account_id)
LEFT JOIN (SELECT platform, account_id, unnest(post_ids) AS post_id, observed_at FROM internal.timelines) t
    USING (platform, account_id, post_id)
LEFT JOIN (FROM internal.sightings WHERE kind = 'listed') s USING (platform, account_id, post_id);

CREATE VIEW post_versions AS
WITH changes AS (
    SELECT *, text IS DISTINCT FROM lag(text) OVER sightings AS changed FROM internal.texts
    WINDOW sightings AS (PARTITION BY platform, account_id, post_id ORDER BY observed_at, text)
), numbered AS (
    SELECT *, sum(changed::INT) OVER sightings AS version FROM changes
    WINDOW sightings AS (PARTITION BY platform, account_id, post_id ORDER BY observed_at, text)
)
SELECT platform, account_id, post_id, version::INTEGER AS version, text,
    min(observed_at) AS first_seen_at, max(observed_at) AS last_seen_at
FROM numbered GROUP BY ALL;

CREATE VIEW post_edits AS
SELECT platform, account_id, post_id, lag(text) OVER versions AS old_text, text AS new_text,
    lag(last_seen_at) OVER versions AS edited_after, first_seen_at AS edited_before
FROM post_versions
WINDOW versions AS (PARTITION BY platform, account_id, post_id ORDER BY version)
QUALIFY old_text IS NOT NULL;
