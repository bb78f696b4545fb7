"""The joint distribution of several columns. docs/joint.md explains the method.

columns, axes    find each column's atoms, undo its rounding, and map the rest to a standard scale
mixture, engine  Student t kernels on those axes: densities and draws, given any of the columns
growth           grows mixtures in folds, and stacks them
network          or else tilts one kernel by the MLP paper's network
result, section  answer questions about several columns, and about one
"""
