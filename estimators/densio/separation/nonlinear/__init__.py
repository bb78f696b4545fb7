"""Post-nonlinear mixtures: `inversion` learns each channel's warp by `fisher_scoring`."""
