"""The pages' app, and the pages that span features."""
