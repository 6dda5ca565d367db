-- features/posts/source_tables.py describes these columns.
CREATE TABLE lists (
    platform VARCHAR,
    list VARCHAR,
    list_id VARCHAR,
    state VARCHAR,
    advertised BIGINT,
    listed BIGINT,
    problem VARCHAR,
    started_at TIMESTAMPTZ,
    cursor VARCHAR,
    settled_at TIMESTAMPTZ,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

CREATE TABLE list_members (
    platform VARCHAR,
    list VARCHAR,
    account_id VARCHAR,
    is_member BOOLEAN,
    entry_id VARCHAR,
    last_listed_at TIMESTAMPTZ,
    observed_at TIMESTAMPTZ,
    first_seen_at TIMESTAMPTZ,
    carried_from MAP(VARCHAR, STRUCT(observed_at TIMESTAMPTZ, batch_id VARCHAR)),
    batch_id VARCHAR
);

CREATE TABLE internal.given_attributes (
    source VARCHAR,
    platform VARCHAR,
    given_as VARCHAR,
    list VARCHAR,
    account_id VARCHAR,
    attributes JSON,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

CREATE TABLE internal.servers (
    platform VARCHAR,
    domain VARCHAR,
    host VARCHAR,
    is_typed BOOLEAN,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

CREATE TABLE internal.moves (
    platform VARCHAR,
    account_id VARCHAR,
    moved_to VARCHAR,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

CREATE VIEW moved_accounts AS FROM internal.moves WHERE moved_to IS NOT NULL;
