"""Long computations: kept by `store`, ordered by `scheduler`, and run in `worker` processes."""
