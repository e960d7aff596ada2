"""Reading past studies and tables into plain arrays, for the recorded task."""
