"""The daemon's persistent state: jobs, goal results, the cache and the history of races."""
