"""The vocabulary: frozen structs, limits and errors."""
