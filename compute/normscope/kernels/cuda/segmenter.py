"""BASS on the GPU. A run's hundreds of launches are one graph, which the next run replays."""

import itertools
import math
import weakref
from collections.abc import Callable, Sequence

import numpy as np

from normscope.formats import Array
from normscope.kernels.bass_model import SWEEPS, cost_unit, mismatch_price, starting_prior_counts
from normscope.kernels.cuda.device import Device
from normscope.kernels.protocol import SUMS, BassStep, Priors, Snapshot

_RUN = np.dtype(
    [(name, "i8") for name in ("colors", "labels", "keys", "queue")]
    + [(name, "i8") for name in ("sums", "prior_count", "terms", "links")]
    + [(name, "i8") for name in ("width", "height", "count", "queue_end", "mismatch_price")]
    + [(name, "f8") for name in ("unit", "color_std", "alpha")]
)
_THREADS = 256
_FLOOD_THREADS = 64
_MOST_BLOCKS = 2048
_MOST_GRAPHS = 8
_DIRECTIONS = {BassStep.MERGE_DOWN: (0, 1), BassStep.MERGE_LEFT: (-1, 0)}
_REACHES = {BassStep.SPLIT_X: (1, 0), BassStep.SPLIT_Y: (0, 2)}


class DeviceBuffers:
    """The device arrays for images of one size and up to `capacity` labels, and their graphs."""

    def __init__(self, device: Device, shape: tuple[int, ...], capacity: int) -> None:
        self.device = device
        self.shape = shape
        self.capacity = capacity
        self._arrays = {
            "colors": device.empty((*shape, 3), np.int16),
            **{name: device.empty(shape, np.int32) for name in ("labels", "keys", "queue")},
            "sums": device.empty((capacity, SUMS), np.int64),
            "prior_count": device.empty((capacity,), np.float64),
            "terms": device.empty((capacity, 9), np.int64),
            "links": device.empty((capacity, 4), np.int32),
        }
        self._run = device.empty((_RUN.itemsize // 8,), np.int64)
        self._graphs: dict[tuple[BassStep, ...], Callable[[], None]] = {}

    def load(self, colors: Array, labels: Array, prior_count: Array, priors: Priors) -> None:
        device = self.device
        arrays = self._arrays
        unit = cost_unit(priors.color_std)
        device.overwrite(arrays["colors"], colors)
        device.overwrite(arrays["labels"], labels)
        device.overwrite(arrays["prior_count"][: prior_count.size], prior_count)
        price = mismatch_price(priors.color_std, priors.beta)
        sizes = (*labels.shape[::-1], prior_count.size, 0, price)
        fields = (
            *map(device.address, arrays.values()),
            *sizes,
            unit,
            priors.color_std,
            priors.alpha,
        )
        device.overwrite(self._run, np.array([fields], _RUN).view(np.int64))
        self._over(self.capacity, "clear_sums", self.capacity)
        self._over(labels.size // 8, "count_pixels")

    def run(self, steps: tuple[BassStep, ...]) -> None:
        def launches() -> None:
            for step in steps:
                self._launch(step)

        if steps not in self._graphs:
            if len(self._graphs) == _MOST_GRAPHS:
                self.count()  # Waits, so that no graph is dropped while it runs.
                self._graphs.clear()
            self._graphs[steps] = self.device.record(launches)
        self._graphs[steps]()

    def count(self) -> int:
        return int(self.device.download(self._run).view(_RUN)["count"][0])

    def snapshot(self) -> Snapshot:
        download = self.device.download
        arrays = self._arrays
        count = self.count()
        per_label = (download(arrays[name][:count]) for name in ("sums", "prior_count"))
        return Snapshot(download(arrays["labels"]), *per_label)

    def _over(self, items: int, kernel: str, *arguments: int) -> None:
        blocks = min(items // _THREADS + 1, _MOST_BLOCKS)
        self.device.launch(f"bass.{kernel}", blocks, _THREADS, self._run, *arguments)

    def _launch(self, step: BassStep) -> None:
        pixels = math.prod(self.shape)
        labels = self.capacity
        if step is BassStep.SWEEP:
            self._over(labels, "fit")
            for _, x, y in itertools.product(range(SWEEPS), (0, 1), (0, 1)):
                self._over(pixels // 4, "sweep", x, y)
            return
        self._over(labels, "clear_links")
        if step in _DIRECTIONS:
            self._over(pixels, "find_partners", *_DIRECTIONS[step])
            self._over(labels, "find_winners")
            self._over(labels, "join_winners")
        else:
            blocks = min(labels // 4 + 1, _MOST_BLOCKS)
            self.device.launch(
                "bass.try_splits", blocks, _FLOOD_THREADS, self._run, *_REACHES[step]
            )
            self._over(0, "number_splits")
        self._over(pixels, "relabel", int(step in _REACHES))


class BufferPool:
    """Keeps the latest buffers, so that moving a prior allocates and captures nothing."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._idle: list[DeviceBuffers] = []

    def borrow(self, shape: tuple[int, ...], capacity: int) -> DeviceBuffers:
        try:
            buffers = self._idle.pop()
        except IndexError:
            return DeviceBuffers(self._device, shape, capacity)
        fits = buffers.shape == shape and buffers.capacity >= capacity
        return buffers if fits else DeviceBuffers(self._device, shape, capacity)

    def give_back(self, buffers: DeviceBuffers) -> None:
        self._idle = [buffers]


class CudaSegmenter:
    """The `Segmenter` of the GPU.

    A split may double the labels, and there is room for several to do so. Only a run with more
    splits than that has to ask the device, between two graphs, how many labels there really are.
    """

    def __init__(
        self, pool: BufferPool, colors: Array, labels: Array, count: int, priors: Priors
    ) -> None:
        self._pool = pool
        self._colors = colors
        self._priors = priors
        self._settle(labels, starting_prior_counts(labels, count))

    def run(self, steps: Sequence[BassStep]) -> None:
        batch: list[BassStep] = []
        for step in steps:
            if step in _REACHES:
                if 2 * self._most_labels > self._buffers.capacity:
                    self._make_room(tuple(batch))
                    batch = []
                self._most_labels *= 2
            batch.append(step)
        if batch:
            self._buffers.run(tuple(batch))

    def snapshot(self) -> Snapshot:
        return self._buffers.snapshot()

    def _settle(self, labels: Array, prior_count: Array) -> None:
        self._most_labels = prior_count.size
        capacity = 1 << (max(8 * prior_count.size, labels.size // 16) - 1).bit_length()
        self._buffers = self._pool.borrow(labels.shape, capacity)
        self._buffers.load(self._colors, labels, prior_count, self._priors)
        self._release = weakref.finalize(self, self._pool.give_back, self._buffers)

    def _make_room(self, batch: tuple[BassStep, ...]) -> None:
        if batch:
            self._buffers.run(batch)
        self._most_labels = self._buffers.count()
        if 2 * self._most_labels > self._buffers.capacity:
            labels, _, prior_count = self.snapshot()
            self._release.detach()
            self._settle(labels, prior_count)
