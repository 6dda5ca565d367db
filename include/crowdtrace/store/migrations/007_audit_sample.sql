-- How many of `comment_count` are answers, where a platform tells the two apart.
ALTER TABLE posts ADD COLUMN answer_count BIGINT;
