"""Long computations: `scheduler` takes them, a `store` keeps them, and `runner` runs them."""
