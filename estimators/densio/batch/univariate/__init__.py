"""The distribution of one variable. `fitting` takes a sample through these steps:

atoms, ties, pmf              tell point masses, rounding and discrete data apart
continuous                    fit a density to the rest:
  segments, cells             split it at wide gaps, and reduce each segment to counts in cells
  axis_selection, axes, grid  choose warped axes to try
  search, models, engine      grow models on each axis, and penalise their complexity
  averaging                   average them into a `mixture` of `shapes`
  paper_network               or else train the MLP paper's own network
result                        answer questions, by `quadrature` where need be
"""
