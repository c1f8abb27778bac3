"""Finding IDATs and manifests, and refusing bad ones by name."""

import gzip
import http.server
import shutil
import struct
import threading
import zipfile
from functools import partial

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from cytowas import InputError
from cytowas.io.annotation.sources import cached_annotation, load_annotation
from cytowas.io.arrays import platforms
from cytowas.io.arrays.idat import count_addresses, read_idat
from cytowas.io.arrays.manifest import read_manifest

COUNT_AT = 16 + 10 * 8


def patched(start, layout, value):
    return lambda data: data[:start] + struct.pack(layout, value) + data[start + struct.calcsize(layout) :]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[: len(data) // 2], "is cut short"),
        (lambda data: data[:-6], "is cut short"),
        (lambda data: data[:20], "is cut short"),
        (lambda data: gzip.compress(data)[:-200], "is cut short"),
        (lambda data: gzip.compress(data[:-2000]), "is cut short"),
        (lambda data: b"", "is not an IDAT file"),
        (lambda data: b"<html>Not found</html>", "is not an IDAT file"),
        (patched(4, "<q", 1), "is an IDAT of version 1"),
        (patched(12, "<i", 2**31 - 1), "is damaged: its header claims 2,147,483,647 fields"),
        (patched(18, "<q", 2**60), "is damaged: its header claims a field at byte"),
        (patched(COUNT_AT, "<i", 2_000_000_000), "is damaged: its header claims 2,000,000,000 bead addresses"),
        (patched(COUNT_AT, "<i", -1), "is damaged"),
        (patched(COUNT_AT, "<i", 4_000_000), "is cut short"),
    ],
)
def test_a_bad_idat_is_named_before_any_work(arrays, command, tmp_path, damage, message):
    path = arrays.path(5, "Red")
    path.write_bytes(damage(path.read_bytes()))
    status, _, messages = command("preprocess", arrays.idats, "--manifest", arrays.manifest, "-o", tmp_path / "out")
    assert status == 1
    assert f"{path} {message}" in messages
    assert not list(tmp_path.glob("*out*"))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
@given(st.integers(0, COUNT_AT + 3), st.integers(0, 255), st.booleans())
def test_any_damage_to_a_header_is_harmless_or_refused(tmp_path, write_idat, at, byte, packed):
    path = tmp_path / "x_Grn.idat"
    write_idat(path, range(50), range(50))
    data = patched(at, "B", byte)(path.read_bytes())
    path.write_bytes(gzip.compress(data) if packed else data)
    try:
        outcome = count_addresses(path) == len(read_idat(path).means)
    except InputError as error:
        outcome = str(path) in str(error)
    assert outcome


def test_a_wrong_checksum_is_noticed(tmp_path, write_idat):
    write_idat(path := tmp_path / "x_Grn.idat.gz", range(50), range(50))
    path.write_bytes(patched(path.stat().st_size - 8, "<I", 0)(path.read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        read_idat(path)


def test_every_problem_is_listed_at_once(arrays, write_idat):
    arrays.path(0, "Red").unlink()
    arrays.path(1, "Grn").write_text("junk")
    write_idat(arrays.path(2, "Grn"), range(9), range(9))
    shutil.copy(arrays.path(3, "Red"), arrays.idats / arrays.path(3, "red").name.replace(".idat", ".IDAT.gz"))
    with pytest.raises(InputError, match="4 problems") as raised:
        arrays.preprocess()
    for part in (f"{arrays.path(0, 'Grn')} has no _Red", "not an IDAT", "has 9 addresses", "same name"):
        assert part in str(raised.value)
    assert arrays.preprocess(arrays.sheet.tail(1)).betas.shape[1] == 1


def test_channels_of_different_wells_are_refused(arrays):
    shutil.copy(arrays.path(1, "Red"), arrays.path(0, "Red"))
    with pytest.raises(InputError, match=r"R01C01_Grn.idat was scanned at .*R02C01"):
        arrays.preprocess()


def test_geo_names_in_nested_folders_join_a_sheet_of_accessions(arrays):
    plain = arrays.preprocess().betas
    for number, path in enumerate(sorted(arrays.idats.iterdir())):
        moved = arrays.idats / f"part{number % 3}" / f"GSM{number // 2}_{path.name.replace('Grn', 'grn')}.gz"
        moved.parent.mkdir(exist_ok=True)
        moved.write_bytes(gzip.compress(path.read_bytes(), 1))
        path.unlink()
    assert_frame_equal(arrays.preprocess().betas[plain.columns], plain)
    result = arrays.preprocess(
        pd.DataFrame({"accession": ["GSM4", "GSM1"], "Sample_Name": ["007", "<b>"]}), filter=False
    )
    assert list(result.betas.columns) == ["007", "<b>"]
    assert result.samples["position"].tolist() == ["R05C01", "R02C01"]


def test_repeated_sample_names_give_way_to_wells(arrays):
    result = arrays.preprocess(arrays.sheet.assign(Sample_Name=list("aabcde")))
    assert list(result.betas.columns) == list(arrays.sheet.index)
    assert "named by chip and position" in result.notes[0]


def test_a_wrong_manifest_is_named(arrays, tmp_path):
    arrays.probes["AddressA_ID"] += 5_000_000
    arrays.write_manifest()
    with pytest.raises(InputError, match=r"manifest.csv is not the manifest of .*_Grn.idat"):
        arrays.preprocess()
    arrays.sheet.to_csv(tmp_path / "other.csv", index_label="id")
    with pytest.raises(InputError, match=r"other.csv is not a manifest"):
        arrays.preprocess(manifest=tmp_path / "other.csv")
    arrays.manifest.write_text(arrays.manifest.read_text().partition("[Controls]")[0])
    with pytest.raises(InputError, match=r"manifest.csv lists no negative controls"):
        arrays.preprocess()
    with pytest.raises(InputError, match=r"fits no known array.*manifest="):
        arrays.preprocess(manifest=None)


def test_an_epicv2_style_manifest_keeps_replicates_and_finds_snps(arrays):
    probes = arrays.probes.drop(columns="Probe_SNPs_10")
    probes["IlmnID"] = (
        probes["IlmnID"].replace({"cg00000001": "cg00000000_BC22"}).replace(r"^(\w\w\d+)$", r"\1_TC21", regex=True)
    )
    probes["Infinium_Design_Type"] = probes["Infinium_Design_Type"].str.len()
    probes["CHR"], probes["Genome_Build"] = "chr" + probes["CHR"].replace("", "0"), "GRCh38"
    probes.loc[5:7, ["SNP_DISTANCE", "SNP_MinorAlleleFrequency"]] = [
        ["30;1", "0.001;0.2"],
        ["30;1", "0.2;0.001"],
        ["", ""],
    ]
    arrays.probes = probes
    arrays.write_manifest()
    result = arrays.preprocess(mask=["cg00000009"])
    assert list(result.betas.index[:2]) == ["cg00000000_TC21", "cg00000000_BC22"]
    assert result.dropped_probes.head(2).to_dict() == {"cg00000005_TC21": "snp", "cg00000009_TC21": "mask"}
    assert result.annotation.attrs["build"] == "hg38"


@pytest.fixture
def served(arrays, tmp_path, monkeypatch):
    """Makes the simulated array the only known one, with its manifest on loopback. Yields the file and the requests."""
    (site := tmp_path / "site").mkdir()
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with zipfile.ZipFile(site / "tiny.zip", "w") as archive:
        archive.writestr("files/changes.csv", "IlmnID\ncg1\n")
        archive.write(arrays.manifest, "files/tiny_A2.csv")
    with http.server.HTTPServer(("127.0.0.1", 0), partial(Handler, directory=site)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        n, url = count_addresses(arrays.path(0, "Grn")), f"http://127.0.0.1:{server.server_port}/tiny.zip"
        monkeypatch.setattr(
            platforms, "PLATFORMS", (platforms.Platform("Tiny", (range(n, n + 1),), range(660, 661), url),)
        )
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield site / "tiny.zip", requests
        server.shutdown()


def test_the_manifest_is_downloaded_once_and_then_annotates(arrays, served):
    cpgs = arrays.betas.index[:600]
    assert cached_annotation(cpgs) is None
    first, again = (arrays.preprocess(manifest=None, normalise="quantile") for _ in range(2))
    assert_frame_equal(first.betas, arrays.preprocess(normalise="quantile").betas)
    assert_frame_equal(again.betas, first.betas)
    for annotation in (cached_annotation(cpgs), load_annotation("tiny")):
        assert_frame_equal(annotation, read_manifest(arrays.manifest).annotation)
        assert annotation.attrs["build"] == "hg19"
    assert cached_annotation(cpgs.str.replace("cg0", "cg7")) is None
    assert served[1] == ["/tiny.zip"]


@pytest.mark.parametrize("fault", ["absent", "web page", "another array", "cut short"])
def test_a_failed_download_gives_the_manual_route_and_caches_nothing(arrays, served, tmp_path, fault):
    served[0].unlink()
    if fault == "web page":
        served[0].write_text("<html>Please sign in</html>")
    elif fault != "absent":
        arrays.probes = arrays.probes.head(100) if fault == "another array" else arrays.probes
        arrays.controls = arrays.controls.head(0) if fault == "cut short" else arrays.controls
        arrays.write_manifest()
        with zipfile.ZipFile(served[0], "w") as archive:
            archive.write(arrays.manifest, "other.csv")
    with pytest.raises(InputError, match=r"127.0.0.1.*manifest="):
        arrays.preprocess(manifest=None)
    assert not list((tmp_path / "cache").iterdir())
