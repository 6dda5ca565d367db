CREATE TABLE temperatures (
    town VARCHAR NOT NULL,
    degrees DOUBLE,
    observed_at TIMESTAMPTZ NOT NULL,
    batch_id VARCHAR NOT NULL
);
