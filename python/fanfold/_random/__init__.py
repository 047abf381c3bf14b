"""Gives each task its own random numbers."""
