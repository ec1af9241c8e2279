"""How a step warns while it works."""

import logging


def log_warning(text: str) -> None:
    """Log a warning. It reaches stderr, unless the program has set up logging of its own."""
    logging.getLogger("governor").warning("warning: %s", text)
