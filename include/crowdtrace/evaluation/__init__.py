"""The nightly studies of what a sample misses, and of how accurate each method is."""
