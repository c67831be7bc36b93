"""The swarm as a part of other tools. Each integration needs its own extra to be installed."""
