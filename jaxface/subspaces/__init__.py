"""Subspace solvers, one a file. Each serves real and complex vectors alike."""
