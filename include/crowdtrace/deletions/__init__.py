"""The deletion watch: polls, lookups, verdicts and gaps."""
