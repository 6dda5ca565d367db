"""Watching for deleted posts, and finding who removed them."""
