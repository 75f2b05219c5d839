"""The network that the model lab scans, and what it runs on."""

import os
from dataclasses import dataclass

from normscope.loading.sources import SAMPLE, Source


@dataclass(frozen=True, kw_only=True)
class ModelChoice:
    """A model and its inputs. Without `inputs` or a `text`, plausible ones are made up.

    Attributes:
        source: An ONNX file, a recording or a Hugging Face folder. Otherwise there is a `name`.
        name: Of a model on Hugging Face, or package.module:function.
    """

    source: Source | None = None
    name: str = ""
    inputs: Source | None = None
    text: str = ""

    @classmethod
    def typed(cls, text: str) -> "ModelChoice":
        """Return the model that typed text means: a path if one exists, otherwise a name."""
        is_path = text.startswith(SAMPLE) or os.path.exists(text)  # noqa: PTH110 (it never raises)
        return cls(source=Source.at(text)) if is_path else cls(name=text)

    @property
    def argument(self) -> str:
        """The model, as `scan` takes it."""
        return str(self.source.file) if self.source else self.name

    def __str__(self) -> str:
        return str(self.source or self.name)


SAMPLE_MODEL = ModelChoice(source=Source(f"{SAMPLE}distilgpt2-scan"))
