"""The one search core: arrays in, arrays out."""

from cgrl_env.search.goal import Goal
from cgrl_env.search.pool import Kind
from cgrl_env.search.search import Search
from cgrl_env.search.settings import PRESETS, SearchSettings, search_settings

__all__ = ["PRESETS", "Goal", "Kind", "Search", "SearchSettings", "search_settings"]
