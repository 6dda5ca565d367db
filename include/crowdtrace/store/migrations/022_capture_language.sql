-- features/people/tables.py describes this column.
ALTER TABLE captures ADD COLUMN language VARCHAR;
