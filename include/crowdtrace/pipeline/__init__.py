"""Stages, their batches, and the one runner that takes a batch through the quality gate."""
