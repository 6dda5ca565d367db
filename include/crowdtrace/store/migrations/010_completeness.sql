-- When a full listing no longer had the row. Null again once the row is seen again.
ALTER TABLE posts ADD COLUMN missing_at TIMESTAMPTZ;
ALTER TABLE comments ADD COLUMN missing_at TIMESTAMPTZ;
ALTER TABLE likes ADD COLUMN missing_at TIMESTAMPTZ;

-- Whether `text` is only the beginning of the post's text. Null where the platform never cuts one.
ALTER TABLE posts ADD COLUMN text_cut BOOLEAN;
