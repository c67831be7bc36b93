"""The parts of `prepare`: the target, the splits, the sizes of fits and the search plan."""
