"""A `Device` that runs the .cu files on the CPU, and is as strict as a GPU about its memory."""

import ctypes
import itertools
import struct
import subprocess
from pathlib import Path

import numpy as np

from normscope.kernels.cuda.device import kernels_in

GUARD = 256
JUNK = 0xA5
_SIMULATOR = Path(__file__).parent / "library/kernels/cuda/simulator.cpp"


def build(source, library):
    exports = "".join(f"EXPORT({name})\n" for name in kernels_in(source))
    command = [
        "g++",
        "-std=c++17",
        "-O1",
        "-ffp-contract=off",
        "-shared",
        "-fPIC",
        "-Wl,-Bsymbolic",
        "-xc++",
        "-",
    ]
    text = f'#include "{_SIMULATOR}"\nnamespace kernels {{\n{source}\n{exports}}}\n'
    subprocess.run([*command, "-o", library], input=text, text=True, check=True)
    return ctypes.CDLL(str(library))


class SimulatedArray:
    """NumPy cannot compute with it, and a write beside it is noticed."""

    __array_ufunc__ = None

    def __init__(self, values, memory):
        self.values = values
        self.memory = memory
        self.shape = values.shape
        self.size = values.size
        self.dtype = values.dtype
        self.ndim = values.ndim

    def __array__(self, *_, **__):
        raise TypeError("a device array was used on the host")

    def __getitem__(self, rows):
        assert isinstance(rows, slice)
        return SimulatedArray(self.values[rows], self.memory)

    def reshape(self, *shape):
        return SimulatedArray(self.values.reshape(*shape), self.memory)

    def astype(self, dtype, copy):
        assert (dtype, copy) == (self.dtype, False), "CuPy's conversions flush subnormals"
        return self

    def check_guards(self):
        assert (self.memory[:GUARD] == JUNK).all(), "a kernel wrote before an array"
        assert (self.memory[-GUARD:] == JUNK).all(), "a kernel wrote behind an array"


class SimulatedGpu:
    """New memory holds junk, and two launches in three run their threads backwards."""

    name = "simulated GPU"

    def __init__(self, libraries):
        self._libraries = libraries
        self._recording = None
        self._backwards = itertools.cycle([False, True, True])
        self.downloads = self.graphs = 0
        self.bytes_up = self.bytes_down = 0

    def empty(self, shape, dtype):
        assert self._recording is None, "nothing may be allocated or copied during a capture"
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        memory = np.full(size + 2 * GUARD, JUNK, np.uint8)
        return SimulatedArray(memory[GUARD:-GUARD].view(dtype).reshape(shape), memory)

    def upload(self, array):
        if isinstance(array, SimulatedArray):
            return array
        target = self.empty(array.shape, array.dtype)
        self.overwrite(target, array)
        return target

    def overwrite(self, target, array):
        assert (target.shape, target.dtype, self._recording) == (array.shape, array.dtype, None)
        target.values[...] = array
        self.bytes_up += array.nbytes

    def download(self, array):
        assert self._recording is None
        array.check_guards()
        self.downloads += 1
        self.bytes_down += array.values.nbytes
        return array.values.copy()

    def address(self, array):
        return array.values.ctypes.data

    def launch(self, kernel, blocks, threads, *arguments):
        if self._recording is not None:
            self._recording.append((kernel, blocks, threads, *arguments))
            return
        assert 0 < blocks < 2**31
        assert threads in range(32, 1025, 32)
        kinds, values = zip(*map(self._encode, arguments), strict=True)
        packed = struct.pack("".join(kinds).replace("p", "q").replace("i", "q"), *values)
        file, name = kernel.split(".")
        launch = getattr(self._libraries[file], f"launch_{name}")
        status = launch(blocks, threads, "".join(kinds).encode(), packed, next(self._backwards))
        assert status == 0, f"{kernel}: {'wrong arguments' if status == 1 else 'deadlock'}"
        for argument in arguments:
            if isinstance(argument, SimulatedArray):
                argument.check_guards()

    def record(self, launches):
        self._recording = []
        self.graphs = self.graphs + 1
        launches()
        recorded = self._recording
        self._recording = None
        return lambda: [self.launch(*each) for each in recorded]

    def _encode(self, argument):
        if argument is None or isinstance(argument, SimulatedArray):
            return "p", 0 if argument is None else self.address(argument)
        return {int: "i", float: "d"}[type(argument)], argument
