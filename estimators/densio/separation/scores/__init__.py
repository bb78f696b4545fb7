"""Estimate the score ψ = −p′/p of each output: `estimation` fits a `network` to its `cells`."""
