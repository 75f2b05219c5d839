"""Where compiled kernels are kept. Finding that out does not load Numba."""

import functools
import hashlib
import os
import uuid
from pathlib import Path

from platformdirs import user_cache_dir


@functools.cache
def kernel_folder() -> Path | None:
    """Return the folder of the compiled kernels, or None if it cannot be written.

    Numba notices only changes to a kernel's own file, so the folder is named after them all.
    """
    here = Path(__file__).parent
    sources = sorted([*(here / "cpu").rglob("*.py"), *here.glob("*.py")])
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    root = os.environ.get("NUMBA_CACHE_DIR") or user_cache_dir("normscope", appauthor=False)
    folder = Path(root, f"kernels-{digest[:16]}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # On Windows, `tempfile` would try two billion names in a folder that it may not write.
        probe = folder / uuid.uuid4().hex
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError:
        return None
    return folder
