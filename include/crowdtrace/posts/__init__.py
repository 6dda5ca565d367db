"""The metadata harvest and the ranked crawl."""
