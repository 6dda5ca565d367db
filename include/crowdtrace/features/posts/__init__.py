"""Harvesting posts, and crawling the best of them within a budget."""
