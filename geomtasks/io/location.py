"""A file or folder, on disk or in S3, with writes that are atomic and durable on both."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from geomtasks.errors import InputError, StorageError

S3 = "s3://"
UNFINISHED = ".geomtasks-tmp-"
"""Prefix of a local file or folder until it is renamed into place."""
BROKEN_LINK = "broken link"
"""The stamp of a link whose target is missing, as when a mount is. It has not been removed, and cannot be read."""
CONCURRENT_REQUESTS = 16
"""Enough to hide a bucket's latency, and few enough to bound the bytes in flight."""


@dataclass(frozen=True)
class Location:
    """An absolute path or an `s3://` URL. It holds no credentials: each process finds its own, as the AWS tools do.

    A missing file raises FileNotFoundError, and every other failure StorageError.
    """

    url: str

    @classmethod
    def parse(cls, where: str | os.PathLike[str]) -> Location:
        """The location that a user typed."""
        text = os.fspath(where).removeprefix("file://")
        scheme, separator, rest = text.partition("://")
        if not text:
            raise InputError("a path is empty")
        if not separator:
            return cls(os.path.abspath(os.path.expanduser(text)))
        if scheme.lower() != "s3":
            raise InputError(f"{scheme}:// is not supported: give a path or an s3:// URL")
        if not rest.strip("/") or ":" in rest.partition("/")[0]:
            raise InputError("an S3 URL is s3://BUCKET/PATH; keys and the endpoint go in the AWS_* variables")
        return cls(S3 + rest.rstrip("/"))

    def __truediv__(self, name: str) -> Location:
        return Location(f"{self.url.rstrip('/')}/{name}")

    def __str__(self) -> str:
        return self.url

    @property
    def is_local(self) -> bool:
        return not self.url.startswith(S3)

    def map[T, R](self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """`function` of each item, where each call makes a request here: at the same time if this is a bucket."""
        if self.is_local:
            return [function(item) for item in items]
        with ThreadPoolExecutor(CONCURRENT_REQUESTS) as pool:
            return list(pool.map(function, items))

    def read(self, start: int | None = None, end: int | None = None) -> bytes:
        """The file's bytes, or those from `start` to `end`."""
        with self._failing_to("read"):
            if not self.is_local:
                return _s3().cat_file(self.url, start=start, end=end)
            with open(self.url, "rb") as file:
                file.seek(start or 0)
                return file.read(-1 if end is None else end - (start or 0))

    def exists(self) -> bool:
        with self._failing_to("read"):
            return os.path.lexists(self.url) if self.is_local else _s3().exists(self.url)

    def children(self) -> list[str]:
        """The names in this folder; none if it does not exist. A missing bucket is an error."""
        with self._failing_to("list"), suppress(FileNotFoundError):
            if self.is_local:
                return sorted(os.listdir(self.url))
            below = (path.removeprefix(self.url.removeprefix(S3)) for path in _s3().ls(self.url))
            return sorted({name.strip("/") or self.url.rpartition("/")[2] for name in below if name != "/"})
        self._require_bucket()
        return []

    def files(self) -> dict[str, str]:
        """The path of each file below this folder, and a stamp that changes whenever its bytes may have."""
        with self._failing_to("list"):
            if self.is_local:
                return dict(_walk(self.url, "", ()))
            prefix = self.url.removeprefix(S3) + "/"
            found = {}
            with suppress(FileNotFoundError):
                found = _s3().find(self.url, detail=True)
            if not found:
                self._require_bucket()
            return {
                path.removeprefix(prefix): f"{info['size']}-{info.get('ETag')}"
                for path, info in found.items()
                if path.startswith(prefix)
            }

    def write(self, data: bytes) -> None:
        """Replace this file in one step."""
        with self._failing_to("write"):
            if not self.is_local:
                _s3().pipe_file(self.url, data)
                return
            path = Path(self.url)
            with _unfinished(path) as temporary:
                _write_synced(temporary, data)
                temporary.replace(path)

    def upload(self, path: Path) -> None:
        """Stream a local file to this place in S3, where it appears only when it is whole."""
        with self._failing_to("write"):
            _s3().put_file(str(path), self.url)

    def write_folder(self, files: Mapping[str, bytes]) -> None:
        """Write a folder under a fresh name. It is on stable storage when this returns."""
        if not self.is_local:
            self.map(lambda name: (self / name).write(files[name]), files)
            return
        with self._failing_to("write"), _unfinished(Path(self.url)) as temporary:
            for name, data in files.items():
                (temporary / name).parent.mkdir(parents=True, exist_ok=True)
                _write_synced(temporary / name, data)
            for folder in {temporary, *((temporary / name).parent for name in files)}:
                _sync_folder(folder)
            temporary.rename(self.url)

    def create_folder(self, name: str, data: bytes) -> bool:
        """Create this folder with one file in it, unless it exists. Returns whether it holds our `data`."""
        try:
            if self.is_local:
                self.write_folder({name: data})  # Renaming onto a folder that holds a file fails.
            else:
                with self._failing_to("write"):
                    _s3().pipe_file((self / name).url, data, mode="create")
        except StorageError:
            # Servers report a lost race in different ways, and a retried put can lose to its own first attempt.
            with suppress(FileNotFoundError):
                return (self / name).read() == data
            raise
        return True

    def remove(self) -> None:
        """Delete this file or folder, if it exists."""
        with self._failing_to("delete"), suppress(FileNotFoundError):
            if self.is_local:
                _remove(Path(self.url))
            else:
                _s3().rm(self.url, recursive=True)

    def _require_bucket(self) -> None:
        if self.is_local:
            return
        bucket = self.url.removeprefix(S3).partition("/")[0]
        try:
            with self._failing_to("list"):
                _s3().call_s3("head_bucket", Bucket=bucket)
        except FileNotFoundError:
            raise InputError(f"there is no bucket named {bucket}") from None

    @contextmanager
    def _failing_to(self, verb: str) -> Iterator[None]:
        errors = (OSError,) if self.is_local else _s3_errors()
        try:
            yield
        except FileNotFoundError:
            raise
        except errors as error:
            cause = getattr(error, "strerror", None) or error
            if isinstance(error, PermissionError) and not self.is_local:
                cause = f"the credentials were refused ({cause})"
            raise StorageError(f"cannot {verb} {getattr(error, 'filename', None) or self}: {cause}") from error


def _s3() -> Any:
    import s3fs

    # With max_concurrency=1 a read is one GET; otherwise a HEAD goes first.
    return s3fs.S3FileSystem(
        use_listings_cache=False,
        max_concurrency=1,
        config_kwargs={"max_pool_connections": 2 * CONCURRENT_REQUESTS, "retries": {"total_max_attempts": 2}},
    )


def _s3_errors() -> tuple[type[Exception], ...]:
    import aiohttp
    import botocore.exceptions

    return OSError, botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError, aiohttp.ClientError


def _walk(folder: str, prefix: str, ancestors: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Follows links, since collections are often made of them, but not round a loop. Skips hidden folders."""
    real = os.path.realpath(folder)
    if real in ancestors:
        return
    for entry in os.scandir(folder):
        if entry.is_dir():
            if not entry.name.startswith((".", "$")) and entry.name not in ("lost+found", "System Volume Information"):
                yield from _walk(entry.path, f"{prefix}{entry.name}/", (*ancestors, real))
        elif entry.is_symlink() and not os.path.exists(entry):
            yield prefix + entry.name, BROKEN_LINK
        elif entry.is_file():
            with suppress(FileNotFoundError):
                stat = entry.stat()
                yield prefix + entry.name, f"{stat.st_size}-{stat.st_mtime_ns}-{stat.st_ctime_ns}"


@contextmanager
def _unfinished(path: Path) -> Iterator[Path]:
    """A name beside `path`, for the block to fill and rename."""
    for folder in reversed([parent for parent in path.parents if not parent.exists()]):
        folder.mkdir(exist_ok=True)
        _sync_folder(folder.parent)
    temporary = path.with_name(UNFINISHED + uuid.uuid4().hex)
    try:
        yield temporary
    except BaseException:
        with suppress(OSError):
            _remove(temporary)
        raise
    _sync_folder(path.parent)


def _write_synced(path: Path, data: bytes) -> None:
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()
