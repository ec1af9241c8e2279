"""One file a step. The `governor` package exports these steps as its API."""
