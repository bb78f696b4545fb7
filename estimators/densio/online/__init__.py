"""Models that learn from one reading at a time."""
