"""Thin shells that put the search inside other tools."""
