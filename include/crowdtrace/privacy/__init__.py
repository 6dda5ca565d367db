"""Which text may be shown, and to whom."""
