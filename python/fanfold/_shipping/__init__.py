"""Sends a call to runners: its code, the values in the user's modules, and the caller's settings.

`packing` and `uploader` are the caller's side, and `unpacking` is a runner's. Start with those.
"""
