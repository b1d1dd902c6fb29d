"""A graph neural network as a branching heuristic, after Jaszczur, Łuszczak and Michalewski."""
