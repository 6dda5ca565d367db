-- features/people/tables.py describes this column.
ALTER TABLE archive_files ADD COLUMN progress VARCHAR;
