"""Faces, their people and their splits."""
