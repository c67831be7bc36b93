"""The guide, which lets a swarm do well in tens of trials where it would need hundreds.

A particle draws many possible moves (`candidates`). Each is rated by its expected improvement
(`acquisition`) under a Gaussian process (`gaussian_process`), and the best is taken.
With several objectives, the improvement is that of the front (`hypervolume`).
"""
