"""Files that are downloaded once and kept in a cache."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs

from cytowas import journal
from cytowas.errors import InputError
from cytowas.io import as_path


class DownloadError(InputError):
    """A file is not in the cache and could not be downloaded."""


def cache_folder() -> Path:
    """The folder that ``CYTOWAS_CACHE`` names, or else the system's place for caches."""
    return as_path(os.environ.get("CYTOWAS_CACHE") or platformdirs.user_cache_dir("cytowas"))


def fetch(url: str, file_name: str, sha256: str | None, validate: Callable[[Path], object] | None = None) -> Path:
    """The cached copy of a file, downloaded if need be. A failure leaves the cache as it was.

    ``validate`` sees a new download before it enters the cache, and raises to refuse it.
    """
    import pooch

    path = cache_folder() / file_name
    if path.is_file() and (sha256 is None or pooch.file_hash(path) == sha256):
        return path

    remedy = f"Download it elsewhere and save it as {path}"
    remedy += "; the file that is there now has the wrong checksum." if path.exists() else "."
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary = tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent)
    except OSError as error:
        raise DownloadError(
            f"{file_name} has to be downloaded, but {path.parent} cannot be written ({error.strerror}). Set "
            "CYTOWAS_CACHE to a folder that can."
        ) from error
    journal.logger.info(f"Downloading {url}")
    with temporary as staging:
        download = Path(staging, path.name)
        try:
            pooch.HTTPDownloader(chunk_size=2**20)(url, download, None)
        except OSError as error:
            response = getattr(error, "response", None)
            reason = type(error).__name__ if response is None else f"HTTP status {response.status_code}"
            raise DownloadError(f"Could not download {url} ({error.strerror or reason}). {remedy}") from error
        if sha256 is not None and pooch.file_hash(download) != sha256:
            raise DownloadError(f"The file from {url} does not have the SHA-256 checksum {sha256}. {remedy}")
        if validate:
            validate(download)
        download.replace(path)
    return path
