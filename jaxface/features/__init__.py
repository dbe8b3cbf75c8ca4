"""From images to features: all the work that needs no label."""
