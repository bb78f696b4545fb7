"""What a single cell spells, whatever its column: a number, a date, or neither."""
