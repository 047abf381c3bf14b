"""Digests a study, so that a resume can tell whether it is still the same."""
