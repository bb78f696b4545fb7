"""The compiled loops of a mixture of Student t kernels: `em` trains it, and `student` uses it."""
