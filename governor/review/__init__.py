"""What a reviewer gets and gives back: the page, the blank forms, and verdict files."""
