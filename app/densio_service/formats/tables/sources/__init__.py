"""Files of each format as a `Source`. `detect.open_source` chooses among them."""
