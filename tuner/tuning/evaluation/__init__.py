"""The parts of `evaluate`: the verdict, importance, intervals and the comparisons."""
