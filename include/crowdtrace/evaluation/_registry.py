"""The studies. Each is a module with the two functions of `_study.Study`, and is imported only to run."""

STUDIES: dict[str, str] = {}
