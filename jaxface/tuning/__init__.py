"""Learning the leaves of a method by gradient."""
