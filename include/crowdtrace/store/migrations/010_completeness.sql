-- When a full listing no longer had the row. Null again once the row is seen again.
ALTER TABLE posts ADD COLUMN missing_at TIMESTAMPTZ;
ALTER TABLE comments ADD COLUMN missing_at TIMESTAMPTZ;
ALTER TABLE likes ADD COLUMN missing_at TIMESTAMPTZ;

-- Whether `text` is only the beginning of the post's text. Null where the platform never cuts one.
ALTER TABLE posts ADD COLUMN text_cut BOOLEAN;

-- features/posts/feed_cursor.py describes these columns. `reads` is null in a walk that was never compared with a count.
ALTER TABLE internal.feed_walks ADD COLUMN state VARCHAR;
ALTER TABLE internal.feed_walks ADD COLUMN problem VARCHAR;
ALTER TABLE internal.feed_walks ADD COLUMN proves_absence BOOLEAN;
ALTER TABLE internal.feed_walks ADD COLUMN advertised BIGINT;
ALTER TABLE internal.feed_walks ADD COLUMN listed BIGINT;
ALTER TABLE internal.feed_walks ADD COLUMN reached TIMESTAMPTZ;
ALTER TABLE internal.feed_walks ADD COLUMN reads INTEGER;
ALTER TABLE internal.feed_walks ADD COLUMN most_found BIGINT;
ALTER TABLE internal.feed_walks ADD COLUMN has_short_page BOOLEAN;
ALTER TABLE internal.feed_walks ADD COLUMN has_empty_page BOOLEAN;
ALTER TABLE internal.feed_walks ADD COLUMN has_faulty BOOLEAN;
ALTER TABLE internal.feed_walks ADD COLUMN reread_cursor VARCHAR;
ALTER TABLE internal.feed_walks ADD COLUMN posts_above BIGINT;
ALTER TABLE internal.feed_walks ADD COLUMN listed_above BIGINT;

-- features/posts/listing.py describes these columns. `reads` is null in a list that was never compared with its count.
ALTER TABLE internal.listings ADD COLUMN refetched BIGINT;
ALTER TABLE internal.listings ADD COLUMN kept BIGINT;
ALTER TABLE internal.listings ADD COLUMN stored BIGINT;
ALTER TABLE internal.listings ADD COLUMN unlisted BIGINT;
ALTER TABLE internal.listings ADD COLUMN unlisted_replies BIGINT;
ALTER TABLE internal.listings ADD COLUMN reads INTEGER;
ALTER TABLE internal.listings ADD COLUMN most_found BIGINT;
ALTER TABLE internal.listings ADD COLUMN read_before BOOLEAN;
ALTER TABLE internal.listings ADD COLUMN has_empty_page BOOLEAN;
ALTER TABLE internal.listings ADD COLUMN has_faulty BOOLEAN;
ALTER TABLE internal.listings ADD COLUMN is_full BOOLEAN;

-- Each time that a list of likes, or a whole thread, was read again in full. `observed_at` is when that began.
CREATE TABLE internal.full_listings (
    platform VARCHAR,
    account_id VARCHAR,
    post_id VARCHAR,
    kind VARCHAR,
    subject_id VARCHAR,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

-- What features/posts/publishing.py works out at each publishing, for the rows that are already stored.
CREATE TEMP TABLE full_threads AS
SELECT platform, account_id, post_id, 'comments' AS kind, post_id AS subject_id,
    min(started_at) FILTER (subject_id = post_id) AS read_at, max(batch_id) AS batch_id
FROM internal.listings WHERE kind = 'comments' GROUP BY platform, account_id, post_id
HAVING bool_and(state != 'open' AND (subject_id != post_id OR (state = 'done' AND fetched >= advertised)));

UPDATE comments c SET missing_at = read_at FROM full_threads t
WHERE (c.platform, c.account_id, c.post_id) = (t.platform, t.account_id, t.post_id) AND observed_at < read_at;

INSERT INTO internal.full_listings
FROM full_threads SEMI JOIN (FROM comments WHERE missing_at IS NOT NULL) USING (platform, account_id, post_id);

DROP TABLE full_threads;

UPDATE likes l SET missing_at = c.missing_at FROM comments c
WHERE (l.platform, l.account_id, l.post_id, l.comment_id) = (c.platform, c.account_id, c.post_id, c.comment_id)
    AND c.missing_at IS NOT NULL;

UPDATE internal.listings l SET stored = s.stored FROM (
    SELECT platform, account_id, post_id, 'likes' AS kind, coalesce(comment_id, post_id) AS subject_id,
        count(*) AS stored
    FROM likes WHERE missing_at IS NULL GROUP BY ALL
    UNION ALL
    SELECT platform, account_id, post_id, 'comments', post_id, count(*)
    FROM comments WHERE missing_at IS NULL AND (depth = 1 OR platform IN ('facebook', 'weibo')) GROUP BY ALL
) s
WHERE (l.platform, l.account_id, l.post_id, l.kind, l.subject_id)
    = (s.platform, s.account_id, s.post_id, s.kind, s.subject_id);

DROP VIEW post_coverage;
DROP VIEW post_crawls;

-- A list that was called done without a look at its count, and is well short of that count, is `unproven`.
CREATE VIEW internal.list_progress AS
SELECT * REPLACE (
    if(unproven, 'open', state) AS state,
    coalesce(stored, 0) AS stored,
    CASE
        WHEN starts_with(cursor, '(cut short') THEN greatest(advertised - coalesce(stored, 0), 0)
        WHEN unproven OR state NOT IN ('done', 'short') THEN 0
        ELSE coalesce(unlisted, greatest(advertised - known - fetched, 0))
    END AS unlisted
), unlisted AS last_unlisted
FROM (
    SELECT *, coalesce(reads IS NULL AND state = 'done'
        AND if(known > 0 AND stored > 0, stored, known + fetched) < 0.9 * advertised, false) AS unproven
    FROM internal.listings
);

CREATE VIEW internal.gone_posts AS
SELECT platform, account_id, post_id, max(last_seen_at) AS last_seen_at FROM (
    SELECT platform, account_id, post_id, observed_at AS last_seen_at FROM posts WHERE missing_at IS NOT NULL
    UNION ALL
    SELECT platform, account_id, post_id, last_seen_at FROM deletions WHERE restored_at IS NULL
) GROUP BY ALL;

CREATE VIEW post_crawls AS
WITH crawls AS (
    SELECT platform, account_id, post_id,
        CASE
            WHEN bool_or(state = 'unavailable' AND subject_id = post_id) THEN 'unavailable'
            WHEN bool_or(state = 'open') THEN 'partial'
            WHEN bool_or(state = 'short') THEN 'short'
            ELSE 'complete'
        END AS state,
        coalesce(max(stored) FILTER (kind = 'likes' AND subject_id = post_id), 0) AS likes_covered,
        coalesce(max(stored) FILTER (kind = 'comments' AND subject_id = post_id), 0) AS comments_covered,
        max(problem) AS problem,
        max(observed_at) AS crawled_at,
        arg_max(batch_id, observed_at) AS batch_id,
        coalesce(max(unlisted) FILTER (kind = 'likes' AND subject_id = post_id), 0) AS likes_unlisted,
        coalesce(max(unlisted) FILTER (kind = 'comments' AND subject_id = post_id), 0) AS comments_unlisted
    FROM internal.list_progress GROUP BY platform, account_id, post_id
)
-- The crawl of a post that has gone stands only if it had ended, and the post was seen afterwards.
SELECT crawls.* REPLACE (
    if(gone.post_id IS NULL OR (state != 'partial' AND last_seen_at >= crawled_at), state, 'unavailable') AS state)
FROM crawls LEFT JOIN internal.gone_posts gone USING (platform, account_id, post_id);

CREATE VIEW post_coverage AS
SELECT platform, account_id, post_id, likes + comments AS interactions,
    least(likes, covered_likes) + least(comments, covered_comments) AS interactions_covered,
    CASE
        -- A harvest has listed the post since a crawl failed to find it.
        WHEN state = 'unavailable' AND observed_at > crawled_at AND NOT is_gone THEN 'partial'
        WHEN state IS NOT NULL THEN state
        WHEN like_count = 0 AND comment_count = 0 THEN 'empty'
        WHEN is_gone THEN 'unavailable'
        ELSE 'uncrawled'
    END AS state,
    -- Facebook lists no likes at all.
    if(platform = 'facebook', likes, least(greatest(likes - covered_likes, 0), coalesce(likes_unlisted, 0)))
        + least(greatest(comments - covered_comments, 0), coalesce(comments_unlisted, 0))
        AS interactions_unlisted
FROM (
    SELECT *, coalesce(like_count, 0) AS likes, coalesce(comment_count, 0) AS comments,
        coalesce(likes_covered, 0) AS covered_likes, coalesce(comments_covered, 0) AS covered_comments,
        gone.post_id IS NOT NULL AS is_gone
    FROM posts LEFT JOIN post_crawls USING (platform, account_id, post_id)
    LEFT JOIN internal.gone_posts gone USING (platform, account_id, post_id)
);

-- A feed stays here until a later walk has read the same stretch whole.
CREATE VIEW short_feeds AS
SELECT platform, account_id, if(state = 'short', 'short', 'to be read again') AS state, listed AS posts_listed,
    advertised AS post_count, problem, observed_at, batch_id
FROM internal.feed_walks w
WHERE problem IS NOT NULL AND NOT EXISTS (
    FROM internal.feed_walks later
    WHERE (later.platform, later.account_id) = (w.platform, w.account_id) AND later.state = 'whole'
        AND later.observed_at > w.observed_at AND later.down_to <= w.down_to AND later.until >= w.until
)
QUALIFY row_number() OVER (PARTITION BY platform, account_id ORDER BY observed_at DESC, walk_id) = 1;
