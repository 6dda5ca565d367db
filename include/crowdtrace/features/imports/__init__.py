"""Importing users' own files."""
