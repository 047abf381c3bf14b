"""Inspects the user's code: what functions capture, which modules are the user's, and what has changed."""
