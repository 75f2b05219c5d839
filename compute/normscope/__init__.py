"""See what normalization does to your data, and where it breaks."""

from normscope.backends import backends
from normscope.backends.threads import set_threads
from normscope.errors import InputError, SettingsError
from normscope.normalization.run import normalize
from normscope.normalization.settings import Normalization, Precision
from normscope.superpixels.run import segment
from normscope.superpixels.settings import Superpixels
from normscope.superpixels.statistics import superpixel_statistics
from normscope.files import load
from normscope.normalization.diagnose import diagnose
from normscope.normalization.sweep import sweep
from normscope.presets import preset, presets
from normscope.normalization.explain import explain
