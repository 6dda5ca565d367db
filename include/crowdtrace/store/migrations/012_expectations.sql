-- For a check on rows, the result of each of its expectations, in Great Expectations' form.
ALTER TABLE quality_results ADD COLUMN expectations JSON;

-- The first rows that failed each check, as JSON.
CREATE TABLE failed_rows (
    batch_id VARCHAR NOT NULL,
    check_name VARCHAR NOT NULL,
    table_name VARCHAR,
    record VARCHAR
);
