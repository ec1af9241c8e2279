"""Views of a plan and of a decision."""
