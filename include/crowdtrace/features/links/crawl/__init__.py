"""The web crawler."""
