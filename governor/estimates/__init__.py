"""What a run will probably cost, and what it can show."""
