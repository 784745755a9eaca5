"""Decayed counts, walks and names: what history says about each candidate of a query."""
