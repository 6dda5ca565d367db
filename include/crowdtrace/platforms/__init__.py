"""One connector per platform, behind one protocol."""
