"""The linear algebra under the solvers."""
