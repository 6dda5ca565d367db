-- features/deletions/suspicion.py describes these.
ALTER TABLE internal.suspicions ADD COLUMN listed_at TIMESTAMPTZ;
ALTER TABLE internal.suspicions ADD COLUMN proved_present_at TIMESTAMPTZ;
ALTER TABLE internal.suspicions ADD COLUMN proved_absent_at TIMESTAMPTZ;
ALTER TABLE internal.suspicions ADD COLUMN reversed_at TIMESTAMPTZ;
ALTER TABLE internal.suspicions ADD COLUMN reviewed_at TIMESTAMPTZ;

-- The last good poll of an account whose watch has ended. Null while it is watched.
ALTER TABLE watched_accounts ADD COLUMN watched_until TIMESTAMPTZ;

CREATE OR REPLACE VIEW watched_posts AS
SELECT platform, account_id, post_id, listed_at, p.first_seen_at,
    greatest(coalesce(carried_from['listed_at'].observed_at, p.observed_at), t.observed_at, s.observed_at)
        AS last_seen_at,
    listed_at BETWEEN watched_since AND coalesce(watched_until, 'infinity') AND NOT EXISTS (
        FROM watch_gaps g WHERE (g.platform, g.account_id) = (p.platform, p.account_id)
            AND listed_at > started_at AND listed_at < coalesce(ended_at, 'infinity')
    ) AS created_while_watched
FROM posts p
JOIN watched_accounts USING (platform, account_id)
LEFT JOIN (SELECT platform, account_id, unnest(post_ids) AS post_id, observed_at FROM internal.timelines) t
    USING (platform, account_id, post_id)
LEFT JOIN (FROM internal.sightings WHERE kind = 'listed') s USING (platform, account_id, post_id);

-- When the author last edited it, where the platform says so.
ALTER TABLE posts ADD COLUMN edited_at TIMESTAMPTZ;

ALTER TABLE internal.texts ADD COLUMN edited_at TIMESTAMPTZ;
-- Whether the sighting needs no other to be believed, as when the author's signed records have the text.
ALTER TABLE internal.texts ADD COLUMN confirmed BOOLEAN;
ALTER TABLE internal.texts ADD COLUMN batch_id VARCHAR;
-- The edits that users already have stay as they are.
UPDATE internal.texts SET confirmed = true;

-- The sightings that are not stale copies. `text` is that of the version, and `shown_text` as it was shown.
-- On Mastodon, only a newer `edited_at` begins a version. Elsewhere a new text does, but a return to an earlier
-- text is what a cache gives too, so it must be confirmed, or last for an hour.
CREATE VIEW internal.fresh_texts AS
WITH compared AS (
    SELECT *, row_number() OVER sightings AS turn, text IS DISTINCT FROM lag(text) OVER sightings AS changed,
        coalesce(edited_at, '-infinity') AS edit,
        coalesce(max(edited_at) OVER (sightings ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), '-infinity')
            AS last_edit
    FROM internal.texts
    WINDOW sightings AS (PARTITION BY platform, account_id, post_id ORDER BY observed_at, text)
), runs AS (
    SELECT *, sum(changed::INT) OVER (PARTITION BY platform, account_id, post_id ORDER BY turn) AS run
    FROM compared
), judged AS (
    SELECT *, turn = 1 OR coalesce(confirmed, false) OR if(
        platform = 'mastodon',
        edit > last_edit,
        run = min(run) OVER (PARTITION BY platform, account_id, post_id, text)
            OR max(observed_at) OVER in_run - min(observed_at) OVER in_run >= INTERVAL 1 HOUR
    ) AS believed
    FROM runs WINDOW in_run AS (PARTITION BY platform, account_id, post_id, run)
), versioned AS (
    SELECT *, last_value(if(believed, text, NULL) IGNORE NULLS) OVER (
        PARTITION BY platform, account_id, post_id ORDER BY turn) AS version_text
    FROM judged
)
SELECT platform, account_id, post_id, version_text AS text, text AS shown_text, edited_at, observed_at
FROM versioned WHERE believed OR if(platform = 'mastodon', edit = last_edit, text = version_text);

CREATE OR REPLACE VIEW post_versions AS
WITH changes AS (
    SELECT *, text IS DISTINCT FROM lag(text) OVER sightings AS changed FROM internal.fresh_texts
    WINDOW sightings AS (PARTITION BY platform, account_id, post_id ORDER BY observed_at, text)
), numbered AS (
    SELECT *, sum(changed::INT) OVER sightings AS version FROM changes
    WINDOW sightings AS (PARTITION BY platform, account_id, post_id ORDER BY observed_at, text)
)
SELECT platform, account_id, post_id, version::INTEGER AS version, text,
    min(observed_at) AS first_seen_at, max(observed_at) AS last_seen_at
FROM numbered GROUP BY ALL;

-- Accounts whose posts go at one age, as when a tool or a rule deletes them. A deletion is timed well enough if
-- its interval is at most a quarter of the age, and fits if that interval comes within a tenth of the median.
-- In a purge, the posts' ages differ as much as their dates do.
CREATE VIEW automatic_cleanups AS
WITH lives AS (
    SELECT platform, account_id, epoch(listed_at) AS posted, epoch(last_seen_at) - posted AS youngest,
        epoch(first_missing_at) - posted AS oldest, (youngest + oldest) / 2 AS age
    FROM deletions JOIN posts USING (platform, account_id, post_id)
    WHERE cause != 'moderator' AND restored_at IS NULL AND youngest IS NOT NULL AND oldest IS NOT NULL
), compared AS (
    SELECT *, median(age) OVER (PARTITION BY platform, account_id) AS usual_age,
        oldest - youngest <= usual_age / 4 AND youngest <= usual_age * 1.1 AND oldest >= usual_age * 0.9 AS fits
    FROM lives
)
SELECT platform, account_id, min(usual_age) / 3600 AS age_hours, count(*) FILTER (fits) AS at_that_age,
    count(*) AS deletions
FROM compared GROUP BY platform, account_id
HAVING age_hours >= 1 AND at_that_age >= greatest(5, count(*) * 0.75)
    AND stddev(age) FILTER (fits) < stddev(posted) FILTER (fits) / 2;
