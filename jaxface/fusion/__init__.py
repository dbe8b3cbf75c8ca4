"""From several sets of features to one vector."""
