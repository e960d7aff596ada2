"""Running methods on suites, and reporting on the results."""
