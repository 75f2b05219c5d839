"""See what normalization does to your data, and where it breaks.

The names in `__all__` are the public interface. The modules behind them may change. Their examples
assume `import numpy as np` and `import normscope as ns`.
"""

from normscope.diagnosis.diagnose import diagnose
from normscope.diagnosis.explain import Explanation, explain
from normscope.diagnosis.report import Failure, Report
from normscope.diagnosis.sweep import Sweep, sweep
from normscope.errors import InputError, SettingsError
from normscope.files import load, load_spacing
from normscope.kernels import Availability, backends
from normscope.kernels.threads import set_threads
from normscope.models.facts.assessment import Cause
from normscope.models.results.findings import ScannedLayer
from normscope.models.results.scan import Scan
from normscope.models.results.verdict import Verdict
from normscope.models.run import scan
from normscope.normalization.connections import normalize_together
from normscope.normalization.gradients import Gradients, gradients
from normscope.normalization.precision import Precision
from normscope.normalization.problem import Normalized
from normscope.normalization.run import normalize
from normscope.normalization.settings import Normalization
from normscope.preset_table import preset, presets
from normscope.superpixels.folders.batch import Outcome, segment_files
from normscope.superpixels.guides.guide import Guide
from normscope.superpixels.learning.learn import learn
from normscope.superpixels.methods.run import segment
from normscope.superpixels.methods.segments import Segments
from normscope.superpixels.methods.statistics import SuperpixelStatistics, superpixel_statistics
from normscope.superpixels.scoring.evaluation import Evaluation, evaluate
from normscope.superpixels.scoring.scores import score
from normscope.superpixels.scoring.tuning import Tuning, tune
from normscope.superpixels.settings import Superpixels

__version__ = "0.4.0"

__all__ = [
    "Availability",
    "Cause",
    "Evaluation",
    "Explanation",
    "Failure",
    "Gradients",
    "Guide",
    "InputError",
    "Normalization",
    "Normalized",
    "Outcome",
    "Precision",
    "Report",
    "Scan",
    "ScannedLayer",
    "Segments",
    "SettingsError",
    "SuperpixelStatistics",
    "Superpixels",
    "Sweep",
    "Tuning",
    "Verdict",
    "backends",
    "diagnose",
    "evaluate",
    "explain",
    "gradients",
    "learn",
    "load",
    "load_spacing",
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
