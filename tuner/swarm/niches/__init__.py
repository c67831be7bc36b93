"""A swarm that keeps a *niche* for each space of a list, such as one for each model family.

A plain swarm soon gives nearly all its trials to the space that began best. That is often the
second best, and a blend needs good members of several kinds. So here each niche has a leader and a
guide of its own, and a share of the effort that follows its weight in the blend, or its rank.

    niche.py     what has been learned of one space, and where its next trial may go
    effort.py    which niche gets the next trial, when trials get more rows, and when they end
    sampler.py   the order in which proposals are tried, and a particle's step within a niche

A complete trial's `details` may say how the whole search stands once that trial is counted:

    progress     how good its result is, in units of the gain that luck alone would bring
    blend        the number and the weight of each trial that its result averages
"""
