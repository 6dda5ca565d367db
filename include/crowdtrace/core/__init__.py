"""The home, its settings, errors, time, files and locks."""
