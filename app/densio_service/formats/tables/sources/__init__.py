"""Files of each format as a `RowSource`. `detect.open_source` chooses among them."""
