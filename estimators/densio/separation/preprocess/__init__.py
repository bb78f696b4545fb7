"""From a user's table to complete rows, and from those to white signals."""
