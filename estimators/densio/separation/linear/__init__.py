"""Independent component analysis of linear mixtures. `unmixing` runs these steps:

initialisation             a rough separation, by `fixed_point` and `angle_search`,
                           without the rows that hold `spikes` or `glitches`
newton, steepest           the precise `solution`, by one or the other
dependence, gaussianity    test the outputs
"""
