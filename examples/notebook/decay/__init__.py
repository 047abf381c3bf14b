"""Stands for your own package."""

from decay.fit import lifetime, load

__all__ = ["lifetime", "load"]
