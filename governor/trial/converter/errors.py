"""Why a reader stops. Any other exception is a fault of the converter, and not of the file."""


class BrokenError(Exception):
    """The file is corrupt, empty or not what its name says. The message is a sentence."""


class UnreadableError(Exception):
    """The file may be sound, but it has no text that can be read. The message is a sentence."""


class TooLargeError(BaseException):
    """Reading on would take too much time or memory.

    It is no `Exception`, so that a parser's own error handling cannot swallow it.
    """
