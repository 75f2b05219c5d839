"""`python -m normscope.warmup` compiles all CPU kernels ahead of time."""

import sys

from normscope.kernels.kernel_folder import kernel_folder
from normscope.warmup import compile_into_cache

if kernel_folder() is None:
    print("normscope: the kernel cache cannot be written; set NUMBA_CACHE_DIR", file=sys.stderr)
    sys.exit(2)
compile_into_cache(sys.argv[1:])
