"""The pages that span features."""
