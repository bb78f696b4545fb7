"""Forecasts of many steps, and whole futures. `forecaster.py` explains the method."""
