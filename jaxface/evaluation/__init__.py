"""Measuring methods over splits."""
