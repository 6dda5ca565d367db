-- features/people/tables.py describes these columns.
CREATE TABLE name_mends (
    mend_id BIGINT,
    collection VARCHAR,
    action VARCHAR,
    name VARCHAR,
    other_name VARCHAR,
    made_by VARCHAR,
    made_at TIMESTAMPTZ,
    undone_by VARCHAR,
    undone_at TIMESTAMPTZ
);
