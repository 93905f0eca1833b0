"""The error that the command shows as a message instead of a traceback."""


class ParlError(Exception):
    """Something the user can put right; the message says what."""
