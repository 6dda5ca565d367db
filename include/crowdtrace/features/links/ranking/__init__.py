"""Link analysis."""
