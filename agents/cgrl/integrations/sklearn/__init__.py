"""The search inside scikit-learn."""
