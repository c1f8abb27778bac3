import runpy
from pathlib import Path

import cytowas


def test_a_kernel_runs_where_no_cache_can_be_written(tmp_path, monkeypatch):
    """Files stand where the folders would be, which stops root as well."""
    (tmp_path / "__pycache__").touch()
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / "__pycache__"))
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    source = "from cytowas.numerics.cholesky import kernel\n@kernel\ndef twice(x):\n    return 2 * x\n"
    (tmp_path / "installed.py").write_text(source)
    assert runpy.run_path(str(tmp_path / "installed.py"))["twice"](21) == 42


def test_no_kernel_asks_numba_for_a_cache_itself():
    """That would crash at import wherever the test above matters."""
    sources = Path(cytowas.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if "cache=True" in path.read_text("utf-8")] == []
