"""The studies. Each is a module with the two functions of `_study.Study`, and is imported only to run."""

STUDIES: dict[str, str] = {
    "coverage": "crowdtrace.features.evaluation.coverage",
    "prediction": "crowdtrace.features.evaluation.prediction",
    "network": "crowdtrace.features.evaluation.network",
    "audit": "crowdtrace.features.evaluation.audit_sample",
    "deletions": "crowdtrace.features.evaluation.deletions",
    "persons": "crowdtrace.features.evaluation.persons",
    "links": "crowdtrace.features.evaluation.links",
}
