"""Reading web archives."""
