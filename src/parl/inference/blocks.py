"""Which block of the key-value cache holds what, so that equal prefixes share their blocks."""

from array import array
from collections import Counter, OrderedDict
from collections.abc import Sequence
from hashlib import blake2b

BLOCK = 16


def blocks_for(tokens: int, block: int = BLOCK) -> int:
    return -(-tokens // block)


def block_keys(ids: Sequence[int], block: int) -> list[bytes]:
    """A key for each whole block, which depends on every token up to the block's end."""
    hasher, keys = blake2b(digest_size=16), []
    for end in range(block, len(ids) + 1, block):
        hasher.update(array("q", ids[end - block : end]))
        keys.append(hasher.digest())
    return keys


class BlockManager:
    """A block that nobody uses stays findable until its room is needed, oldest first."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.ever_used = 0
        self._users: Counter[int] = Counter()
        self._by_key: dict[bytes, int] = {}
        self._keys: dict[int, bytes] = {}
        self._idle: OrderedDict[int, None] = OrderedDict()
        self._free_blocks: list[int] = []

    @property
    def available(self) -> int:
        """How many more blocks can be allocated."""
        return self.capacity - self.ever_used + len(self._free_blocks) + len(self._idle)

    def share(self, keys: Sequence[bytes]) -> list[int]:
        """Start using the blocks of as many leading keys as are held."""
        blocks = []
        for key in keys:
            if (block := self._by_key.get(key)) is None:
                break
            self._idle.pop(block, None)
            self._users[block] += 1
            blocks.append(block)
        return blocks

    def allocate(self) -> int:
        """A block to write to. The caller sees to it that not all are in use."""
        if self._free_blocks:
            block = self._free_blocks.pop()
        elif self.ever_used < self.capacity:
            block = self.ever_used
            self.ever_used += 1
        else:
            block, _ = self._idle.popitem(last=False)
            del self._by_key[self._keys.pop(block)]
        self._users[block] = 1
        return block

    def publish(self, keys: Sequence[bytes], blocks: Sequence[int]) -> None:
        for key, block in zip(keys, blocks, strict=False):
            if self._by_key.setdefault(key, block) == block:
                self._keys[block] = key

    def free(self, blocks: Sequence[int]) -> None:
        # Last block first, so that a prefix outlives what was built on it.
        for block in reversed(blocks):
            self._users[block] -= 1
            if self._users[block]:
                continue
            if block in self._keys:
                self._idle[block] = None
            else:
                self._free_blocks.append(block)
