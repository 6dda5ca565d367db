"""From web archives to co-mentions."""
