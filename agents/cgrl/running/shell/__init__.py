"""Tuning any program: its space in YAML, its command line, and its processes."""
