"""The studies. Each is a module with the two functions of `_study.Study`, and is imported only to run."""

STUDIES: dict[str, str] = {
    "coverage": "crowdtrace.evaluation._coverage",
    "prediction": "crowdtrace.evaluation._prediction",
    "network": "crowdtrace.evaluation._network",
    "audit": "crowdtrace.evaluation._audit_sample",
    "deletions": "crowdtrace.evaluation._deletions",
    "persons": "crowdtrace.evaluation._persons",
    "links": "crowdtrace.evaluation._links",
}
