"""Catching up on Bluesky's streams, and what the rest of a round makes of their events."""
