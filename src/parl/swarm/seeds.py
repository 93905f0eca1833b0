"""Seeds that depend on where a draw happens, never on what was drawn before it."""

from hashlib import blake2b


def derive_seed(*path: int | str) -> int:
    """A 63-bit seed for a place such as (run, "update", 3, task, sample)."""
    digest = blake2b(repr(path).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1
