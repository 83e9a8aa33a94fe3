"""Compiled programs, kept between processes in the user's cache folder.

A file is named by a digest of all that the program was made from, so none is ever out of date. Loading one
runs its code, so only a folder that belongs to the user alone is used. Any failure just means compiling.
"""

import hashlib
import os
import pickle
import zlib
from contextlib import suppress
from pathlib import Path

import jax
import numpy as np
from jax.experimental import serialize_executable
from jax.stages import Compiled
from jax.tree_util import PyTreeDef
from jaxlib import xla_client

from xr21cm.io.files import replacing

MAX_BYTES = 2**28


def entry(*ingredients: object) -> Path | None:
    """The file for a program made from these, on this processor, by this JAX with its present settings."""
    with suppress(OSError, RuntimeError):
        root = os.environ.get("XR21CM_CACHE")
        if root is None:
            root = str(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "xr21cm"))
        if not root:
            return None
        folder = Path(root, "programs").expanduser()
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if os.name == "posix" and (folder.stat().st_uid != os.getuid() or folder.stat().st_mode & 0o022):
            return None
        devices = jax.local_devices()
        machine = (
            xla_client.get_topology_for_devices(devices).fingerprint(),
            devices[0].client.platform_version,
        )
        settings = {name: value for name, value in jax.config.values.items() if "cache" not in name}
        versions = jax.__version__, jax.lib.__version__, os.environ.get("XLA_FLAGS")
        digest = hashlib.sha256(repr((ingredients, machine, sorted(settings.items()), versions)).encode())
        return folder / f"{digest.hexdigest()}.xla"
    return None


def load(path: Path, arguments: PyTreeDef) -> Compiled | None:
    """The program in `path`, unless it is absent or damaged. zlib's checksum finds damage."""
    with suppress(Exception):
        code, results = pickle.loads(zlib.decompress(path.read_bytes()))
        with suppress(OSError):
            os.utime(path)
        # JAX links LAPACK only when it lowers a call to it, and a program that finds it unlinked crashes.
        jax.jit(jax.lax.linalg.cholesky).lower(np.eye(2, dtype=np.float32))
        (device,) = jax.device_put(0).devices()
        return serialize_executable.deserialize_and_load(code, arguments, results, device.client, [device])
    return None


def store(path: Path, program: Compiled) -> None:
    """Write `program`, and drop those that were used longest ago to stay within `MAX_BYTES`."""
    # A program that came out of JAX's own cache has lost its machine code, so that cache is left in charge.
    if jax.config.values["jax_compilation_cache_dir"]:
        return
    with suppress(Exception):
        code, _, results = serialize_executable.serialize(program)
        with replacing(path) as draft:
            draft.write_bytes(zlib.compress(pickle.dumps((code, results)), 1))
        total = 0
        for each in sorted(path.parent.glob("*.xla"), key=os.path.getmtime, reverse=True):
            if (total := total + each.stat().st_size) > MAX_BYTES:
                each.unlink()
