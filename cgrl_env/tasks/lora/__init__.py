"""Tuning LoRA fine-tuning for relation extraction. Only this package may import torch."""
