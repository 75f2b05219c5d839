"""Named settings: what known systems compute, as rows of data."""

from dataclasses import dataclass
from typing import Any, Literal

from normscope.errors import SettingsError
from normscope.normalization.precision import Precision
from normscope.normalization.settings import Normalization
from normscope.superpixels.settings import Superpixels

Basis = Literal["compared", "measured", "modelled", "tuned"]
BASES: dict[Basis, str] = {
    "compared": "compared bit by bit with the real kernel",
    "measured": "measured against the framework",
    "modelled": "modelled from its source",
    "tuned": "tuned on BSDS500",
}
_SYSTEMS = {
    "torch": "PyTorch",
    "onnx": "ONNX",
    "onnxruntime": "ONNX Runtime",
    "keras": "Keras",
    "tf": "TensorFlow",
    "flax": "Flax",
    "llama": "Llama",
    "gemma": "Gemma",
    "t5": "T5",
    "ggml": "ggml",
    "acl": "Arm",
    "opencv": "OpenCV",
    "openvino": "OpenVINO",
    "caffe": "Caffe",
    "petavision": "PetaVision",
    "superpixels": "Superpixels",
}
"""By the first word of a preset's name, in the order in which the window lists them."""
SYSTEMS = tuple(_SYSTEMS.values())
_WORDS = {
    "rms": "RMS",
    "mvn": "mean and variance",
    "msdn": "layer norm",
    "batchnorm": "batch norm",
    "f16": "fp16",
    "opencl": "on OpenCL",
    "narrow": "before 2022",
    "2024": "of 2024",
    "qs8": "in 8 bits",
    "qs16": "in 16 bits",
}


@dataclass(frozen=True)
class Preset:
    """A row of the table.

    Attributes:
        over: The roles of the axes that a set spans, among N, C, H and W, for tensors that are
            laid out otherwise than the preset expects.
        by_position: Whether the axes hold for any tensor that is not a picture.
    """

    name: str
    basis: Basis
    summary: str
    settings: Normalization | Superpixels
    over: str = ""
    by_position: bool = False

    @property
    def system(self) -> str:
        """The framework or library that the preset follows."""
        return _SYSTEMS[self.name.partition("-")[0]]

    @property
    def title(self) -> str:
        """The name as people read it, such as "PyTorch: layer norm"."""
        words = (_WORDS.get(word, word) for word in self.name.split("-")[1:])
        return f"{self.system}: {' '.join(words)}"

    @property
    def kind(self) -> Literal["normalization", "superpixels"]:
        """The group of settings that the preset fills."""
        return "superpixels" if isinstance(self.settings, Superpixels) else "normalization"


def _row(name: str, basis: Basis, summary: str, *parts: dict[str, Any], **fields: Any) -> Preset:
    fields = {key: value for part in (*parts, fields) for key, value in part.items()}
    over = fields.pop("over")
    by_position = fields.pop("by_position", False)
    return Preset(name, basis, summary, Normalization(**fields), over, by_position)


def _formats(names: str) -> Precision:
    return Precision(*names.split())


_ROWS = {"axes": (-1,), "over": "W", "by_position": True}
_INSTANCES = {"axes": (2, 3), "over": "HW"}
_GROUPS = {"axes": (1, 2, 3), "over": "CHW"}
_CHANNELS = {"axes": (0, 2, 3), "over": "NHW"}
_FAST = {"variance": "one_pass", "clamp_variance": True}
_NATIVE = {"precision": Precision(input="native", output="native")}
_FOLLOWS = {**_NATIVE, "follow_float64": True}
_MODEL_RMS = {**_ROWS, **_NATIVE, "operator": "rms", "eps": 1e-6}
_CAFFE = {**_INSTANCES, "eps": 1e-9, "eps_at": "outside", "lanes": 8, "block": 0}
_MSDN = {**_ROWS, "eps": 1e-8, "variance": "one_pass", "lanes": 8, "block": 0}
_ACL_2018 = "Arm Compute Library's batch norm of February 2018"
_ACL_BATCH = {**_CHANNELS, "operator": "running", "eps": 1e-3, "block": 0}
_NEON = {**_MSDN, "scalar_format": "fp32"}
_TORCH_FOLDED = {**_FOLLOWS, "round_root": True, "folding": "all"}
_TORCH_BATCH = {**_TORCH_FOLDED, "stored_mean": "input", "stored_factor": "input"}
_PATCHES = {"over": "HW", "by_position": True, "block": 0}

# fmt: off
_TABLE = (
    _row("caffe-mvn", "modelled", "Caffe's mean-variance normalization of each channel", _CAFFE),
    _row("caffe-mvn-one-pass", "modelled", "Caffe's MVN before October 2015; offsets cancel",
         _CAFFE, variance="one_pass"),
    _row("acl-msdn-f16", "compared",
         "Arm Compute Library of July 2022 on NEON: fp32 squares, an fp16 sum",
         _NEON, precision=_formats("fp16 fp16 fp32 fp32 fp16 fp16"), square_lanes=4,
         stored_mean="input"),
    _row("acl-msdn-f16-2024", "compared",
         "Arm Compute Library 24.11 on NEON: both sums in fp32, and the mean kept in fp16",
         _NEON, precision=_formats("fp16 fp32 fp32 fp32 fp16 fp16"), square_lanes=4,
         stored_mean="input"),
    _row("acl-msdn-f16-opencl", "compared",
         "Arm Compute Library since July 2022 on OpenCL: squares stay in fp16",
         _MSDN, precision=_formats("fp16 fp16 fp16 fp32 fp16 fp16"), lane_order="left_to_right",
         stored_variance="input", round_root=True),
    _row("acl-msdn-f16-narrow", "compared", "Arm Compute Library before July 2022: sums in fp16",
         _NEON, precision="fp16", eps_format="fp32", fuse_square=True, stored_mean="input",
         stored_variance="input"),
    _row("openvino-layer-norm-f16", "compared",
         "OpenVINO's layer norm on Arm: one pass in fp32, less the square of an fp16 mean",
         _NEON, precision=_formats("fp16 fp32 fp32 fp32 fp16 fp16"), square_lanes=4,
         stored_mean="input", eps=1e-5),
    _row("acl-batchnorm", "compared", f"{_ACL_2018} in F32", _ACL_BATCH),
    _row("acl-batchnorm-f16", "compared", f"{_ACL_2018} in F16",
         _ACL_BATCH, precision="fp16"),
    _row("acl-batchnorm-qs8", "modelled", f"{_ACL_2018} in 8-bit fixed point; "
         "ACL itself refuses a fused activation there", _ACL_BATCH, precision="q3.4"),
    _row("acl-batchnorm-qs16", "modelled", f"{_ACL_2018} in 16-bit fixed "
         "point; ACL itself refuses a fused activation there", _ACL_BATCH, precision="q7.8"),
    _row("petavision-scale", "modelled", "PetaVision's weights times a strength",
         _PATCHES, operator="scale"),
    _row("petavision-contrast", "modelled", "PetaVision's zero-mean patches, arbors together",
         _PATCHES, operator="contrast", axes=(0, 2), variance="one_pass", lanes=1,
         precision=_formats("fp32 fp64 fp32 fp64 fp32 fp32")),
    _row("ggml-rms-norm", "compared", "RMS norm in ggml and llama.cpp on the CPU: an fp64 sum",
         _ROWS, operator="rms", eps=1e-6, lanes=1, block=0, eps_format="fp32", round_root=True,
         precision=Precision(variance="fp64"), stored_variance="input"),
    _row("torch-layer-norm", "measured", "PyTorch's LayerNorm",
         _ROWS, _FOLLOWS, variance="welford", round_root=True, folding="mean_if_narrow"),
    _row("torch-group-norm", "measured", "PyTorch's GroupNorm; set the groups",
         _GROUPS, _TORCH_FOLDED, variance="welford"),
    _row("torch-group-norm-channels-last", "measured",
         "PyTorch's GroupNorm on channels-last memory; offsets cancel",
         _GROUPS, _TORCH_FOLDED, _FAST),
    _row("torch-instance-norm", "measured", "PyTorch's InstanceNorm2d", _INSTANCES, _TORCH_BATCH),
    _row("torch-batch-norm", "measured",
         "PyTorch's BatchNorm2d in training; for evaluation, choose the operator running",
         _CHANNELS, _TORCH_BATCH),
    _row("torch-rms-norm", "measured",
         "PyTorch's RMSNorm with its default epsilon; for float64, set eps to 2.22e-16",
         _ROWS, _FOLLOWS, operator="rms", eps=2.0**-23),
    _row("onnx-layer-norm", "measured",
         "ONNX Runtime's LayerNormalization from 1.30 on; up to 1.26, offsets can give NaN",
         _ROWS, _FOLLOWS),
    _row("onnx-instance-norm", "measured", "ONNX Runtime's InstanceNormalization",
         _INSTANCES, _FOLLOWS),
    _row("onnx-group-norm", "measured", "ONNX Runtime's GroupNormalization; offsets can give NaN",
         _GROUPS, _FOLLOWS, variance="one_pass"),
    _row("onnx-batch-norm", "measured", "ONNX Runtime's BatchNormalization in inference",
         _FOLLOWS, operator="running", over="NHW"),
    _row("onnx-rms-norm", "measured", "ONNX Runtime's RMSNormalization",
         _ROWS, _FOLLOWS, operator="rms"),
    _row("onnx-mvn", "measured", "MeanVarianceNormalization in ONNX's reference evaluator",
         _CHANNELS, eps=1e-9, eps_at="outside", variance="one_pass", precision="native"),
    _row("onnxruntime-mvn", "measured", "ONNX Runtime's MeanVarianceNormalization: no epsilon",
         _CHANNELS, _FOLLOWS, eps=0.0, eps_at="outside"),
    _row("opencv-layer-norm", "measured", "OpenCV's LayerNormalization; offsets cancel",
         _ROWS, _NATIVE, _FAST),
    _row("keras-layer-norm", "modelled", "Keras's LayerNormalization on TensorFlow",
         _ROWS, _NATIVE, eps=1e-3),
    _row("keras-batch-norm", "modelled", "Keras's BatchNormalization in training, channels last",
         _NATIVE, axes=(0, 1, 2), over="NHW", eps=1e-3),
    _row("tf-per-image", "modelled", "TensorFlow's per_image_standardization; it gives fp32",
         axes=(-3, -2, -1), over="HWC", eps=1.0, eps_at="floor", eps_over_root_n=True,
         precision=Precision(input="native")),
    _row("flax-layer-norm", "modelled", "Flax's LayerNorm with its fast variance",
         _ROWS, _NATIVE, _FAST, eps=1e-6),
    _row("t5-rms-norm", "measured", "T5's layer norm; a checkpoint may set another epsilon",
         _MODEL_RMS, round_before_weight=True),
    _row("llama-rms-norm", "measured", "Llama's RMSNorm; a checkpoint may set another epsilon",
         _MODEL_RMS, round_before_weight=True),
    _row("gemma-rms-norm", "measured", "Gemma's RMSNorm, which adds 1 to its weight",
         _MODEL_RMS, weight_offset=1.0),
    _row("torch-normalize", "measured", "PyTorch's F.normalize; in fp16 a row of zeros gives NaN",
         _FOLLOWS, operator="l2", axes=(1,), over="C", by_position=True, eps=1e-12,
         eps_at="floor", eps_format="native"),
    Preset("superpixels-smooth", "tuned", "BASS with smooth borders that still follow edges",
           Superpixels(color_std=0.019, beta=22.0)),
    Preset("superpixels-precise", "tuned", "Merging to an exact count, with the best borders",
           Superpixels(method="merge")),
    Preset("superpixels-fast", "tuned", "Merging on a halved image, four or more times as fast",
           Superpixels(method="merge", halving=True)),
)
# fmt: on
PRESETS = {row.name: row for row in _TABLE}


def presets() -> list[str]:
    """Return the names that `preset` takes.

    Example:
        >>> "superpixels-precise" in ns.presets()
        True
    """
    return list(PRESETS)


def preset(name: str) -> Normalization | Superpixels:
    """Return the settings of a known framework, kernel or superpixel style.

    Args:
        name: One of `presets()`.

    Raises:
        SettingsError: There is no such preset. The message names similar ones.

    Example:
        >>> ns.preset("torch-layer-norm").eps
        1e-05
    """
    return preset_row(name).settings


def preset_row(name: str) -> Preset:
    """Return the whole row of a preset."""
    if name not in PRESETS:
        import difflib

        near = difflib.get_close_matches(str(name), PRESETS, 1)
        hint = f"did you mean {near[0]}?" if near else "`normscope presets` lists them"
        raise SettingsError(f"preset: there is none called {name!r}; {hint}")
    return PRESETS[name]
