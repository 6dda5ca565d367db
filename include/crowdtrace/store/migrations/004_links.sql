-- One row per state of a link graph: a crawl, a continuation of one, or an import. An edition is written whole
-- by one batch and never changes. Of a graph's editions, the one with the latest `observed_at` is current.
CREATE TABLE graph_editions (
    graph VARCHAR,
    edition VARCHAR,
    -- 'crawl' or 'import'.
    origin VARCHAR,
    -- Shared by the editions of one crawl. Null for an import.
    crawl_id VARCHAR,
    -- What a node is: 'page', 'site' or 'blog'. Null for an import.
    level VARCHAR,
    directed BOOLEAN,
    simulated BOOLEAN,
    settings JSON,
    -- What was done, and why it stopped, in plain words.
    note VARCHAR,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

-- `state` is 'crawled', 'added by hand', 'imported', 'not a blog', 'failed' or 'not fetched'.
-- Only the first three are `ranked`.
CREATE TABLE internal.edition_nodes (
    graph VARCHAR,
    edition VARCHAR,
    node VARCHAR,
    label VARCHAR,
    state VARCHAR,
    ranked BOOLEAN,
    attributes MAP(VARCHAR, VARCHAR),
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

-- One row per pair of different nodes. It is `ranked` if both are. `weight` is the number of pages with such a
-- link, or what an imported file says.
CREATE TABLE internal.edition_links (
    graph VARCHAR,
    edition VARCHAR,
    source VARCHAR,
    target VARCHAR,
    weight DOUBLE,
    ranked BOOLEAN,
    -- The `url` in `edition_pages` of a page or blogroll file that has the link. Null if it was imported or
    -- added by hand.
    found_on VARCHAR,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

-- One row per address that a crawl took from its frontier, with or without a request.
CREATE TABLE internal.edition_pages (
    graph VARCHAR,
    edition VARCHAR,
    url VARCHAR,
    -- The HTTP status. Null if there was no reply.
    status INTEGER,
    depth INTEGER,
    -- 'page', 'redirect', 'blogroll file', 'skipped' or 'failed'. The last two have a `problem`: one of a few
    -- fixed phrases, with the particulars in `detail`.
    outcome VARCHAR,
    problem VARCHAR,
    detail VARCHAR,
    node VARCHAR,
    -- The page on which it was first found. Null for a seed.
    found_on VARCHAR,
    redirects_to VARCHAR,
    title VARCHAR,
    content_type VARCHAR,
    bytes BIGINT,
    -- What shows that it is WordPress, or null.
    wordpress VARCHAR,
    -- The texts that each of the user's CSS selectors matched.
    fields JSON,
    fetched_at TIMESTAMPTZ,
    -- The WARC file, relative to the home, and the record in it.
    warc_file VARCHAR,
    record_id VARCHAR,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

CREATE VIEW graphs AS
FROM graph_editions QUALIFY row_number() OVER (PARTITION BY graph ORDER BY observed_at DESC, edition DESC) = 1;

CREATE VIEW nodes AS FROM internal.edition_nodes SEMI JOIN graphs USING (graph, edition);
CREATE VIEW links AS FROM internal.edition_links SEMI JOIN graphs USING (graph, edition);
CREATE VIEW web_pages AS FROM internal.edition_pages SEMI JOIN graphs USING (graph, edition);
