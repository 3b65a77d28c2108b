"""Forecasts from daily reports: simple rules and trees, blended and calibrated on rolling cut-offs."""
