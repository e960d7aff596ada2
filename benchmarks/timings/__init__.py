"""The rows of the table that speed.py prints."""
