"""Finding people in text, and who is named with whom."""
