"""The stages between images and distances. Nothing here raises on values or touches files."""
