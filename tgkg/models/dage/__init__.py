"""DAGE: forecasts from paths of recent facts."""
