"""A table's layout and conventions, worked out from its cells."""
