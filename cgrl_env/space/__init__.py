"""Search spaces and their encoding in the unit cube."""

from cgrl_env.space.configspace import read_configspace
from cgrl_env.space.parameters import Choice, Float, Int, Parameter
from cgrl_env.space.rules import Range, Relation
from cgrl_env.space.space import Config, Space

__all__ = [
    "Choice",
    "Config",
    "Float",
    "Int",
    "Parameter",
    "Range",
    "Relation",
    "Space",
    "read_configspace",
]
