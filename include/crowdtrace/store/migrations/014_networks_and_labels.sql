-- The features' tables.py describe these columns.
ALTER TABLE graph_editions ADD COLUMN interactions BIGINT;
ALTER TABLE graph_editions ADD COLUMN interactions_covered BIGINT;
ALTER TABLE internal.edition_nodes ADD COLUMN platform VARCHAR;
ALTER TABLE internal.edition_nodes ADD COLUMN user_id VARCHAR;

CREATE OR REPLACE VIEW graphs AS
FROM graph_editions QUALIFY row_number() OVER (PARTITION BY graph ORDER BY observed_at DESC, edition DESC) = 1;

CREATE OR REPLACE VIEW nodes AS FROM internal.edition_nodes SEMI JOIN graphs USING (graph, edition);

CREATE TABLE internal.label_reads (
    platform VARCHAR,
    account_id VARCHAR,
    labelers VARCHAR[],
    age_seconds INTEGER,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);
