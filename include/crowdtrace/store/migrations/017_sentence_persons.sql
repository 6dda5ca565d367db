-- features/people/tables.py describes these columns.
ALTER TABLE co_mentions ADD COLUMN distant BOOLEAN;
ALTER TABLE co_mentions ADD COLUMN written1 VARCHAR;
ALTER TABLE co_mentions ADD COLUMN written2 VARCHAR;
ALTER TABLE co_mentions ADD COLUMN persons VARCHAR[];

CREATE OR REPLACE VIEW distinct_co_mentions AS
SELECT collection, person1, pattern, person2, sentence_hash,
    max(weight) AS weight,
    min(sentence) AS sentence,
    arg_min(url, (captured_at, capture_id)) AS url,
    min(captured_at) AS captured_at,
    min(modified_at) AS modified_at,
    arg_min(record_id, (captured_at, capture_id)) AS record_id,
    count(DISTINCT capture_id) AS sightings,
    bool_and(distant IS true) AS distant
FROM co_mentions
GROUP BY collection, person1, pattern, person2, sentence_hash;
