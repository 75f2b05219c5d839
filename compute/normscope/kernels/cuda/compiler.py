"""Compiling the .cu files with NVRTC, which needs no driver.

CuPy's own route appends -ftz=true, which would flush the subnormals of fp32.
"""

from pathlib import Path

from cupy.cuda import nvrtc

_OPTIONS = ("--std=c++17", "--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true")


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
