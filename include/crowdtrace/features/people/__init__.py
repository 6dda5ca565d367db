"""Who is named with whom in web archives."""
