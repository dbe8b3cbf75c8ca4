"""The equations, as pure functions on plain arrays."""
