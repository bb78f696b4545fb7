"""What Prometheus scrapes. docs/metrics.md lists the series."""
