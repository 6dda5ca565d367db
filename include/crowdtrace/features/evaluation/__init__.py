"""The nightly studies of Crowdtrace's own results."""
