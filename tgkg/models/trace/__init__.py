"""Trace, the default model: a small network over decayed counts of history."""
