"""The commands that take a set of skills, one file each, and the planning and running that they share."""
