"""Sending a job to other processes, and telling whether stored rows came from the same one."""

import hashlib
import io
import pickle
import secrets
import sys
import sysconfig
from functools import lru_cache, partial
from importlib.metadata import version
from operator import getitem
from pathlib import Path
from types import LazyImportType, ModuleType
from typing import Any

import cloudpickle
from threadpoolctl import threadpool_limits

from speechnlp.corpus.job import Job
from speechnlp.corpus.journal import Rows
from speechnlp.jit.compiler import hash_source
from speechnlp.predictors.registry import get_defining_class
from speechnlp.util.files import hash_file
from speechnlp.util.version import __version__

# An upgrade may change what these return.
_LIBRARIES = "av", "numba", "numpy", "pystoi", "scipy", "soundfile"
# In an editable install, user modules may lie beside the package directory.
_INSTALLED = [*map(Path, sysconfig.get_paths().values()), Path(__file__).parents[1]]


class _Pickler(cloudpickle.Pickler):
    """Resolves the `lazy` imports of a user's module, which cloudpickle rejects."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, LazyImportType):
            return getitem, ([value.resolve()], 0)
        return super().reducer_override(value)


def build_id() -> str:
    """Return a text that two installations share only if they compute the same rows."""
    return f"{__version__} ({hash_source()[:12]})"


def pack(job: Job) -> bytes:
    """Pickle a job together with the user's own modules, which a worker then need not have."""
    modules = [module for module, path in _own_modules(job).items() if not _is_installed(path)]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Pickler(buffer := io.BytesIO()).dump(job)
        return buffer.getvalue()
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def run_packed(packed: bytes, name: str) -> Rows | str:
    """In a worker, run a job from `pack` on one file."""
    return _unpacked(packed)(name)


@lru_cache(maxsize=2)
def _unpacked(packed: bytes) -> Job:
    job = pickle.loads(packed)
    threadpool_limits(1)  # for good, since several tasks may share a process
    return job


def has_own_code(job: Job) -> bool:
    """Tell whether the work, or any predictor, runs code from outside this package."""
    return not all(kind.__module__.startswith("speechnlp.") for kind in _code(job))


def identity(job: Job) -> str:
    """Return a hash of what a row is known to depend on, with the user's predictors' source."""
    sources = sorted(hash_file(path) for path in _own_modules(job).values())
    if not all(
        _source_file(sys.modules.get(kind.__module__)) and "<" not in kind.__qualname__
        for kind in _code(job)
    ):
        return secrets.token_hex(12)  # a class from a notebook may change without a trace
    libraries = [version(name) for name in _LIBRARIES]
    return hashlib.sha256(pickle.dumps((build_id(), libraries, sources, job))).hexdigest()[:24]


def _code(job: Job) -> list[Any]:
    """Return the job's function, and the classes of its predictors."""
    function = job.work.func if isinstance(job.work, partial) else job.work
    return [function, *map(get_defining_class, job.predictors)]


def _own_modules(job: Job) -> dict[ModuleType, Path]:
    """Return the predictors' modules and, for a user's own, the loaded ones that lie beside it."""
    names = {base.__module__ for kind in _code(job) for base in getattr(kind, "__mro__", [kind])}
    files = {
        module: path for module in list(sys.modules.values()) if (path := _source_file(module))
    }
    own = {module: path for module, path in files.items() if module.__name__ in names}
    homes = {
        path.parents[module.__name__.count(".")]
        for module, path in own.items()
        if not _is_installed(path)
    }
    beside = (
        module
        for module, path in files.items()
        if homes.intersection(path.parents) and module.__name__ != "__main__"
    )
    return own | {module: files[module] for module in beside if not _is_installed(files[module])}


def _source_file(module: ModuleType | None) -> Path | None:
    name = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return Path(name).absolute() if isinstance(name, str) and name.endswith(".py") else None


def _is_installed(path: Path) -> bool:
    return "site-packages" in path.parts or any(path.is_relative_to(home) for home in _INSTALLED)
