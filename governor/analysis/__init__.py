"""Decision rules and statistics: pure, exact, and the same bytes on every machine."""
