"""The Posts and Trending pages."""
