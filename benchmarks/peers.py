"""Other superpixel methods, on one thread, as functions of image, count and a smoothness."""

import contextlib
import math
from collections.abc import Callable

import cv2
import numpy as np
from skimage.segmentation import slic

cv2.setNumThreads(1)


def _lab(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_RGB2Lab)


def _side(image: np.ndarray, count: int) -> int:
    return round(math.sqrt(image.shape[0] * image.shape[1] / count))


def _scikit_slic(image: np.ndarray, count: int, smoothness: float) -> np.ndarray:
    return slic(image, count, smoothness)


def _connected(method: cv2.Algorithm) -> np.ndarray:
    method.iterate(10)
    method.enforceLabelConnectivity()
    return method.getLabels()


def _opencv_slic(image: np.ndarray, count: int, smoothness: float) -> np.ndarray:
    create = cv2.ximgproc.createSuperpixelSLIC
    return _connected(create(_lab(image), cv2.ximgproc.SLIC, _side(image, count), smoothness))


def _lsc(image: np.ndarray, count: int, smoothness: float) -> np.ndarray:
    create = cv2.ximgproc.createSuperpixelLSC
    return _connected(create(_lab(image), _side(image, count), smoothness / 100))


def _seeds(image: np.ndarray, count: int, smoothness: float) -> np.ndarray:
    prior = min(5, max(0, round(math.log2(smoothness))))
    method = cv2.ximgproc.createSuperpixelSEEDS(*image.shape[1::-1], 3, count, 2, prior)
    method.iterate(_lab(image), 10)
    return method.getLabels()


def _scan_segment(image: np.ndarray, count: int, _smoothness: float) -> np.ndarray:
    method = cv2.ximgproc.createScanSegment(*image.shape[1::-1], count, 1)
    method.iterate(_lab(image))
    return method.getLabels()


def _fast_slic(image: np.ndarray, count: int, smoothness: float) -> np.ndarray:
    return FastSlic(count, compactness=smoothness, num_threads=1).iterate(image)


METHODS: dict[str, Callable[[np.ndarray, int, float], np.ndarray]] = {
    "scikit-image SLIC": _scikit_slic,
    "OpenCV SLIC": _opencv_slic,
    "OpenCV LSC": _lsc,
    "OpenCV SEEDS": _seeds,
    "OpenCV ScanSegment": _scan_segment,
}
with contextlib.suppress(ImportError):
    from fast_slic import Slic, supported_archs
    from fast_slic.avx2 import SlicAvx2

    FastSlic = SlicAvx2 if "x64/avx2" in supported_archs else Slic
    METHODS["fast-slic"] = _fast_slic
