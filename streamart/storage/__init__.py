"""Models as data-only files or bytes. The format is described in docs/internals/formats.md."""

from streamart.storage.codec import can_save, dumps, loads
from streamart.storage.files import read, save

__all__ = ["can_save", "dumps", "loads", "read", "save"]
