"""Tuning LoRA fine-tuning for relation extraction, with any of the tuning interfaces."""

from cgrl.lora.pruning import optuna_objective
from cgrl.lora.result import load_classifier, write_result
from cgrl_env.tasks.lora.corpus import Entity, Example
from cgrl_env.tasks.lora.task import LoraTask

__all__ = ["Entity", "Example", "LoraTask", "load_classifier", "optuna_objective", "write_result"]
