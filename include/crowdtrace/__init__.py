"""Crowdtrace. Modules whose names start with an underscore are private; the README lists what is stable."""

__all__: list[str] = []
