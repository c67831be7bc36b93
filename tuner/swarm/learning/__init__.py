"""Learning from earlier studies.

When a study begins, it copies some trials of each earlier study into its own space (`taking`). A
Gaussian process of each then predicts how that study would have scored any point (`models`). From
those predictions come the particles' starts (`starts`), and a prior for the guide, in which each
earlier study counts as far as it orders the study's own trials rightly (`experience`).
"""
