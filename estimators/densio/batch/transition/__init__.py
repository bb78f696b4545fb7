"""The distribution of a series' next value, given the one before.

`fitting` prepares the `series`, trains each `dbn` by `em` on the compiled `engine`, and averages
them into the `result`.
"""
