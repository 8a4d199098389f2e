"""Importing the platforms' exports."""
