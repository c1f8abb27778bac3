"""The Infinium arrays: telling them apart, and getting Illumina's manifest for each."""

import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cytowas import __version__, journal
from cytowas.errors import InputError
from cytowas.io.arrays.manifest import Manifest, read_manifest
from cytowas.io.download import DownloadError, cache_folder, fetch

_WEBDATA = "https://webdata.illumina.com/downloads/"
_SUPPORT = "https://support.illumina.com/content/dam/illumina-support/documents/downloads/productfiles/"
_PARSED_FORMAT = 2
"""In the names of cached tables. Raise it when what is read from a manifest changes."""


@dataclass(frozen=True)
class Platform:
    """One kind of array."""

    name: str
    addresses: tuple[range, ...]
    """How many bead addresses its IDATs have; batches differ."""
    probes: range
    """How many probes its manifest lists; revisions differ."""
    url: str

    @property
    def file_name(self) -> str:
        return self.url.rpartition("/")[2]


PLATFORMS = (
    Platform(
        "27K",
        (range(55_200, 55_401),),
        range(27_000, 28_000),
        f"{_WEBDATA}ProductFiles/HumanMethylation27/humanmethylation27_270596_v1-2.bpm",
    ),
    Platform(
        "450K",
        (range(622_000, 623_001),),
        range(480_000, 490_000),
        f"{_WEBDATA}productfiles/humanmethylation450/humanmethylation450_15017482_v1-2.csv",
    ),
    Platform(
        "EPIC",
        (range(1_032_000, 1_033_001), range(1_050_000, 1_053_001)),
        range(860_000, 870_000),
        f"{_WEBDATA}productfiles/methylationEPIC/infinium-methylationepic-v-1-0-b5-manifest-file-csv.zip",
    ),
    Platform(
        "EPICv2",
        (range(1_100_000, 1_108_001),),
        range(930_000, 940_000),
        f"{_SUPPORT}methylationepic/InfiniumMethylationEPICv2.0ProductFiles(ZIPFormat).zip",
    ),
    Platform(
        "MSA",
        (range(384_400, 384_601),),
        range(275_000, 290_000),
        f"{_SUPPORT}infiniummethylationscreening/MSA-48v1-0_20102838_A1.csv",
    ),
)


def platform_of(n_addresses: int) -> Platform | None:
    """The array whose IDATs have this many addresses."""
    return next((p for p in PLATFORMS if any(n_addresses in counts for counts in p.addresses)), None)


def platform_described_by(manifest: Manifest) -> Platform | None:
    """The array of which this is a whole manifest."""
    return next((platform for platform in PLATFORMS if len(manifest.probes) in platform.probes), None)


def platform_named(name: object) -> Platform | None:
    """The array of this name, in any case."""
    return next((p for p in PLATFORMS if isinstance(name, str) and name.casefold() == p.name.casefold()), None)


def cached_platforms() -> list[Platform]:
    """The arrays whose manifests need no download."""
    folder = cache_folder()
    return [platform for platform in PLATFORMS if (folder / platform.file_name).is_file()]


def official_manifest(platform: Platform) -> Manifest:
    """Illumina's manifest, downloaded and parsed once."""
    fresh: list[Manifest] = []

    def validate(download: Path) -> None:
        # Illumina publishes no checksums, so a download has to prove itself by its contents.
        try:
            fresh.append(_read_whole(download, platform))
        except InputError as error:
            reason = str(error).replace(str(download), "it")
            raise DownloadError(f"The file from {platform.url} was refused: {reason}") from error

    try:
        path = fetch(platform.url, platform.file_name, None, validate)
    except DownloadError as error:
        raise DownloadError(
            f"{error} You can also get the {platform.name} manifest (CSV or zip) from the product files on Illumina's "
            "support site, and pass it with --manifest or --annotation."
        ) from error
    journal.note(f"Used Illumina's {platform.name} manifest, {path}.")
    status = path.stat()
    stem = f"{path.name}.{__version__}-{_PARSED_FORMAT}-{status.st_size}-{status.st_mtime_ns}"
    parsed = [path.with_name(f"{stem}.{part}.parquet") for part in ("probes", "controls", "annotation")]
    with suppress(OSError, ValueError):
        return Manifest(str(path), *map(pd.read_parquet, parsed))
    manifest = fresh[0] if fresh else _read_whole(path, platform)
    with suppress(OSError):
        for table, destination in zip((manifest.probes, manifest.controls, manifest.annotation), parsed, strict=True):
            if table is not None:
                table.to_parquet(partial := path.with_name(f".partial-{uuid.uuid4().hex}"))
                partial.replace(destination)
    return Manifest(str(path), manifest.probes, manifest.controls, manifest.annotation)


def _read_whole(path: Path, platform: Platform) -> Manifest:
    manifest = read_manifest(path)
    if len(manifest.probes) not in platform.probes:
        raise InputError(f"{path} lists {len(manifest.probes):,} probes, so it is not the {platform.name} manifest.")
    if manifest.controls.empty:
        raise InputError(f"{path} lists no controls, so it is cut short.")
    return manifest
