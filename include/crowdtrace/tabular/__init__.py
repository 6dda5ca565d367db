"""The one reader of users' tables and lists."""
