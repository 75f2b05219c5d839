"""See what normalization does to your data, and where it breaks.

The names in `__all__` are the public interface. The modules behind them may change.
"""

from normscope.backends import backends
from normscope.backends.threads import set_threads
from normscope.diagnosis.diagnose import diagnose
from normscope.diagnosis.explain import explain
from normscope.diagnosis.sweep import sweep
from normscope.errors import InputError, SettingsError
from normscope.files import load
from normscope.models.run import scan
from normscope.normalization.connections import normalize_together
from normscope.normalization.gradients import gradients
from normscope.normalization.run import normalize
from normscope.normalization.settings import Normalization, Precision
from normscope.preset_table import preset, presets
from normscope.superpixels.batch import segment_files
from normscope.superpixels.evaluation import evaluate
from normscope.superpixels.run import segment
from normscope.superpixels.scores import score
from normscope.superpixels.settings import Superpixels
from normscope.superpixels.statistics import superpixel_statistics
from normscope.superpixels.tuning import tune

__version__ = "0.1.0"

__all__ = [
    "InputError",
    "Normalization",
    "Precision",
    "SettingsError",
    "Superpixels",
    "backends",
    "diagnose",
    "evaluate",
    "explain",
    "gradients",
    "load",
    "normalize",
    "normalize_together",
    "preset",
    "presets",
    "scan",
    "score",
    "segment",
    "segment_files",
    "set_threads",
    "superpixel_statistics",
    "sweep",
    "tune",
]
