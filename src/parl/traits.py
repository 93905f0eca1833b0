"""What a setting may do, stated on its field: `updates: Annotated[int, Trait.RESUMABLE]`.

A trait on a whole section holds for every setting in it.
"""

from enum import Enum, auto


class Trait(Enum):
    RESUMABLE = auto()  # a resumed run may change it
    HOUSEKEEPING = auto()  # the same, and it has no say in what a run learns
    MOVABLE = auto()  # a resumed run may change it, but neither set nor clear it
    EXPORTED = auto()  # an export keeps it, so it may name no code, address or key

    # These name something on disk, and are made absolute so that a run finds it from anywhere.
    FILE = auto()  # or a function that stands for the file
    FOLDER = auto()  # which need not exist yet
    FUNCTION = auto()
    MODEL = auto()  # a folder, or a name on the hub
    ENDPOINT = auto()  # an address, or a function that stands for the server
