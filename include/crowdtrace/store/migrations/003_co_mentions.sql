-- One row per named set of co-mentions. All its rows were made with `settings`, which `fingerprint` stands for.
CREATE TABLE collections (
    name VARCHAR,
    simulated BOOLEAN,
    fingerprint VARCHAR,
    settings JSON,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

-- One row per reading of a file, a URL or an index query. `selection` names the window and URL filter that
-- it was read for, so a file has several rows if it was read for several.
CREATE TABLE archive_files (
    collection VARCHAR,
    location VARCHAR,
    selection VARCHAR,
    since TIMESTAMPTZ,
    until TIMESTAMPTZ,
    url_filter VARCHAR,
    -- What tells that the file has changed: its size and time. Null if it could not be read to its end.
    version VARCHAR,
    sha256 VARCHAR,
    bytes BIGINT,
    -- These four are of the whole file, whatever was selected.
    first_capture_at TIMESTAMPTZ,
    last_capture_at TIMESTAMPTZ,
    records BIGINT,
    damaged BIGINT,
    -- The captures that were selected and used.
    captures BIGINT,
    problem VARCHAR,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

-- One row per capture of a page, whether or not it names anyone. `capture_id` is a hash of the URL, the time
-- and the content, so the same capture in two files is one row. `kind` is 'page' or 'revisit'.
CREATE TABLE captures (
    collection VARCHAR,
    capture_id VARCHAR,
    kind VARCHAR,
    url VARCHAR,
    captured_at TIMESTAMPTZ,
    modified_at TIMESTAMPTZ,
    record_id VARCHAR,
    -- archive_files.location, and the record's place in it.
    location VARCHAR,
    byte_offset BIGINT,
    -- Every name by which a revisit can refer to this page; for a revisit, those by which it does.
    known_as VARCHAR[],
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

-- The page whose content a revisit repeats. A revisit has no row until that page is in the collection.
CREATE TABLE internal.revisited (collection VARCHAR, capture_id VARCHAR, original_id VARCHAR);

-- One row per <person1><pattern><person2> in each capture. Publishing copies a page's rows to its revisits,
-- in whatever order and files they arrive, so counting every capture needs no join.
CREATE TABLE co_mentions (
    collection VARCHAR,
    person1 VARCHAR,
    pattern VARCHAR,
    person2 VARCHAR,
    -- 1/n, for the n persons in the sentence.
    weight DOUBLE,
    sentence VARCHAR,
    sentence_hash UBIGINT,
    url VARCHAR,
    captured_at TIMESTAMPTZ,
    -- The page's own date, from its Last-Modified header. Often null.
    modified_at TIMESTAMPTZ,
    -- The WARC-Record-ID. ARC records and replayed pages have none, and get TIMESTAMP/URL.
    record_id VARCHAR,
    capture_id VARCHAR,
    -- The pair's place among those of its capture, from 0.
    position INTEGER,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

-- Each distinct sentence once, at its first capture. A filter on a column of the GROUP BY is applied before
-- the grouping, so one person's rows are cheap.
CREATE VIEW distinct_co_mentions AS
SELECT collection, person1, pattern, person2, sentence_hash,
    max(weight) AS weight,
    min(sentence) AS sentence,
    arg_min(url, (captured_at, capture_id)) AS url,
    min(captured_at) AS captured_at,
    min(modified_at) AS modified_at,
    arg_min(record_id, (captured_at, capture_id)) AS record_id,
    count(DISTINCT capture_id) AS sightings
FROM co_mentions
GROUP BY collection, person1, pattern, person2, sentence_hash;
