"""A model and a history in, named rows out."""
