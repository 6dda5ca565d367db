"""Importing link graphs."""
