"""Running a search to its end: the trial queue, its workers, storages and the result."""
