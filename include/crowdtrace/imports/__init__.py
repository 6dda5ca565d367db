"""Users' own files, brought in through the gate."""
