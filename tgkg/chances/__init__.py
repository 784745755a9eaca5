"""The chance that a fact happens within a window, and how well such chances have fared."""
