"""A stale or corrupt kernel cache causes recompilation, never a wrong result."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import speechnlp


def test_kernel_recompiles_after_callee_edit_or_cache_corruption(tmp_path):
    package = tmp_path / "speechnlp"
    shutil.copytree(speechnlp.__path__[0], package, ignore=shutil.ignore_patterns("__pycache__"))
    template = "from speechnlp.jit.compiler import kernel\n{}\n@kernel\ndef {}():\n    return {}\n"
    (package / "lpc" / "outer.py").write_text(
        template.format("from speechnlp.lpc.inner import inner", "outer", "inner()")
    )

    def run_outer(inner_value):
        """Return [result, cache hit count] of `outer()` in a new process."""
        (package / "lpc" / "inner.py").write_text(template.format("", "inner", inner_value))
        script = (
            "from speechnlp.lpc.outer import outer; print(outer(), len(outer.stats.cache_hits))"
        )
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        arguments = [sys.executable, "-B", "-c", script]
        return subprocess.check_output(arguments, cwd=tmp_path, env=environment, text=True).split()

    assert [run_outer(1), run_outer(1), run_outer(2)] == [["1", "0"], ["1", "1"], ["2", "0"]]
    for suffix in ("nbi", "nbc"):  # numba's index and code files
        for path in Path(tmp_path, "cache").rglob(f"*.{suffix}"):
            path.write_bytes(b"")
        assert [run_outer(2), run_outer(2)] == [["2", "0"], ["2", "1"]]


def test_compiler_rejects_numba_disable_jit():
    arguments = [sys.executable, "-m", "speechnlp", "predict"]
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    process = subprocess.run(arguments, env=environment, capture_output=True, text=True)
    assert (process.returncode, process.stderr.count("\n")) == (2, 1)
    assert "NUMBA_DISABLE_JIT" in process.stderr
