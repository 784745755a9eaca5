"""Searching a model's settings."""
