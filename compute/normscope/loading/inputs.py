"""All that is read and made for the specs of one window or command."""

from normscope.files import MAX_VALUES
from normscope.loading.file_cache import FileCache
from normscope.loading.images import Images
from normscope.loading.problems import Problems


class Inputs:
    """The caches that specs are served from. Only one thread may use an instance.

    Attributes:
        files: The arrays as their files hold them.
        problems: The input and its parameters, as a normalization takes them.
        images: The input as superpixels take it.
    """

    def __init__(self, max_values: int = MAX_VALUES) -> None:
        self.files = FileCache(max_values)
        self.problems = Problems(self.files)
        self.images = Images(self.files, self.problems)
