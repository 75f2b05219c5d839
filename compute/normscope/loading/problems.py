"""The normalization that a spec describes, made from its files."""

import numpy as np

from normscope.arrays import describe_shape
from normscope.errors import InputError
from normscope.formats import Array
from normscope.loading.file_cache import FileCache
from normscope.loading.sources import Source
from normscope.loading.spec import ProblemSpec
from normscope.loading.tensors import Keyword, Tensor, joined, laid_along, with_edits, with_gain
from normscope.normalization.precision import Precision
from normscope.normalization.problem import Normalized, Problem
from normscope.normalization.run import normalize
from normscope.normalization.sets import LabelSets
from normscope.normalization.settings import Normalization
from normscope.normalization.source_code import settings_source
from normscope.running.memo import Memo


class Problems:
    """Makes the arrays that go into a normalization, and keeps those that take time."""

    def __init__(self, files: FileCache) -> None:
        self._files = files
        self._edited: Memo[Tensor] = Memo()
        self._preprocessed: Memo[Tensor] = Memo(2)
        self._moments: Memo[Normalized] = Memo()

    def edited(self, spec: ProblemSpec) -> Tensor:
        """Return the input with any numbers that the user has typed into it."""
        tensor = self._files.input(spec.source)
        if not spec.edits:
            return tensor
        return self._edited((tensor, spec.edits), lambda: with_edits(tensor, spec.edits))

    def preprocessed(self, spec: ProblemSpec) -> Tensor:
        """Return the edited input, joined with the others of its group, after gain and offset."""
        first = self.edited(spec)
        gain = spec.preprocessing.gain
        offset = spec.preprocessing.offset
        others = tuple(map(self._files.other, spec.parameters.joined))
        if not others and (gain, offset) == (1, 0):
            self._preprocessed.clear()
            return first

        def compute() -> Tensor:
            names = map(str, (spec.source, *spec.parameters.joined))
            group = dict(zip(names, (first, *others), strict=True))
            return with_gain(joined(group) if others else first, gain, offset)

        return self._preprocessed((first, others, gain, offset), compute)

    def parameters(self, spec: ProblemSpec) -> dict[str, Keyword]:
        """Return the given weight, bias, mean and variance, shaped to broadcast."""
        shape = self.preprocessed(spec).layout.shape
        axis = spec.parameters.axis
        return {
            role: laid_along(
                role, self._files.other(source), axis, shape, spec.normalization.groups
            )
            for role, source in spec.parameters.given.items()
        }

    def keywords(self, spec: ProblemSpec) -> dict[str, Keyword]:
        """Return the given and the uniform parameters, and the input's moments if wanted."""
        own = self._own_moments(spec) if spec.lacks_moments else {}
        numbers = spec.uniform_parameters.items()
        own |= {role: Keyword(np.array(v), role, f"{role} = {v!r}") for role, v in numbers}
        return own | self.parameters(spec)

    def problem(self, spec: ProblemSpec, labels: LabelSets | Array | None = None) -> Problem:
        """Return the arrays and the settings, checked against each other."""
        tensor = self.preprocessed(spec)
        given = {role: keyword.array for role, keyword in self.keywords(spec).items()}
        return Problem.of(
            tensor.floats, spec.normalization, **given, labels=labels, dtype_name=tensor.dtype
        )

    def device_output(self, source: Source, spec: ProblemSpec) -> Array:
        """Return what a device made of the input, in the input's shape."""
        output = self._files.other(source).floats
        shape = self.preprocessed(spec).layout.shape
        if output.squeeze().shape != tuple(length for length in shape if length > 1):
            raise InputError(
                f"{source} is {describe_shape(output.shape)}, "
                f"but the input is {describe_shape(shape)}"
            )
        return output.reshape(shape)

    def _own_moments(self, spec: ProblemSpec) -> dict[str, Keyword]:
        tensor = self.preprocessed(spec)
        exact = Normalization(axes=spec.normalization.axes, precision=Precision.of("fp64"))
        own = self._moments((tensor, exact), lambda: normalize(tensor.floats, exact, backend="cpu"))
        statement = f"own = ns.normalize(x, {settings_source(exact)})"
        return {
            "mean": Keyword(own.mean, "own.mean", statement),
            "var": Keyword(own.variance, "own.variance", statement),
        }
