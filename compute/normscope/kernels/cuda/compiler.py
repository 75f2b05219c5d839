"""Compiling the .cu files with NVRTC, which needs no driver.

CuPy's own route appends -ftz=true, which would flush the subnormals of fp32.
"""

import contextlib
import hashlib
import uuid
import zlib
from pathlib import Path

from cupy.cuda import nvrtc

from normscope.kernels.kernel_folder import kernel_folder

_OPTIONS = ("--std=c++17", "--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true")


def cached_code_for(source: Path, capability: int) -> bytes:
    """Return what `compile_for` gives, from the disk if an earlier process has left it there.

    A copy that is damaged, or cannot be written, only costs time.
    """
    if (folder := kernel_folder()) is None:
        return compile_for(source, capability)
    recipe = repr((source.read_bytes(), capability, _OPTIONS, nvrtc.getVersion()))
    path = folder / f"{source.stem}-{hashlib.sha256(recipe.encode()).hexdigest()[:16]}.cuda"
    with contextlib.suppress(OSError, zlib.error):
        return zlib.decompress(path.read_bytes())
    code = compile_for(source, capability)
    with contextlib.suppress(OSError):
        unfinished = path.with_suffix(f".{uuid.uuid4().hex}")
        unfinished.write_bytes(zlib.compress(code))
        unfinished.replace(path)
    return code


def compile_for(source: Path, capability: int, *, ptx: bool = False) -> bytes:
    """Return machine code for a capability such as 90; PTX if asked, or if NVRTC is too old."""
    known = [each for each in nvrtc.getSupportedArchs() if each <= capability]
    ptx = ptx or capability not in known
    target = f"{'compute' if ptx else 'sm'}_{max(known, default=capability)}"
    program = nvrtc.createProgram(source.read_text("utf-8"), source.name, (), ())
    try:
        nvrtc.compileProgram(program, (*_OPTIONS, f"--gpu-architecture={target}"))
        return bytes(nvrtc.getPTX(program) if ptx else nvrtc.getCUBIN(program))
    except nvrtc.NVRTCError as error:
        raise RuntimeError(f"{error}: {nvrtc.getProgramLog(program)}") from None
    finally:
        nvrtc.destroyProgram(program)
