"""Early stopping: what a stopping policy sees of a running trial, and the studies it learns on."""
