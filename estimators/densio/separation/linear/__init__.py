"""Independent component analysis of linear mixtures. `unmixing` runs these steps:

initialisation             a rough separation, by `fixed_point` and `angle_search`,
                           in `rounds` without the rows that hold `spikes`
newton, steepest           the precise `solution`, by one or the other. Newton's `equations`
                           use the outputs' `dynamics`.
dependence, gaussianity    test the outputs
"""
