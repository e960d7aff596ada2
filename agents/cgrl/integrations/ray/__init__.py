"""CGRL in Ray Tune."""

from cgrl.integrations.ray.scheduler import CGRLScheduler
from cgrl.integrations.ray.searcher import CGRLSearcher

__all__ = ["CGRLScheduler", "CGRLSearcher"]
