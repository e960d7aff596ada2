"""CGRL in Ray Tune."""

from cgrl.integrations.ray.searcher import CGRLSearcher

__all__ = ["CGRLSearcher"]
