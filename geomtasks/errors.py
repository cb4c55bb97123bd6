"""Errors that a user can act on. The command line prints each as one line, with no traceback."""


class GeomtasksError(Exception):
    """A failure whose message names its cause."""


class InputError(GeomtasksError, ValueError):
    """A wrong argument, setting, path or file."""


class UnreadableImageError(InputError):
    """Bytes that are not a picture we can decode. The message is the reason that the store records."""


class StorageError(GeomtasksError):
    """A disk or bucket that could not be read or written. Trying again later may work."""


class StoreBusyError(GeomtasksError):
    """Another run is writing to the store."""


class DamagedStoreError(GeomtasksError):
    """A file of the store is missing, or does not match its checksum."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.path = path

    def __str__(self) -> str:
        return f"{self.path} is missing or damaged; run the job again with --verify to recompute it"
