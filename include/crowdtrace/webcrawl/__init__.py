"""Crawling the web and blogrolls politely, into WARC files and link graphs."""
