"""Where the log and the snapshots are kept: the `protocol`, and one server's `sqlite` storage."""
