"""How a guide did on images that it had not seen."""

from dataclasses import dataclass

from normscope.formats.numerals import plural

_LEAST_GAIN = 0.0005
"""A guide that raises the accuracy by less does not count as a help."""


@dataclass(frozen=True, kw_only=True)
class Trial:
    """The mean scores of the images that were kept aside, before the guide was fitted on them too.

    Attributes:
        held_out: The names of those images. There are none if only one image was given.
        before: Their scores without a guide, with the keys of `score`.
        after: Their scores with the guide.
        fitted_on: The names of all images that the finished guide has seen.
        failures: Why a file is left out, by its name.
    """

    held_out: list[str]
    before: dict[str, float]
    after: dict[str, float]
    fitted_on: list[str]
    failures: dict[str, str]

    @property
    def helps(self) -> bool | None:
        """Whether the guide raised the accuracy; None if no image could be kept aside."""
        return self.after["asa"] - self.before["asa"] >= _LEAST_GAIN if self.held_out else None

    def __str__(self) -> str:
        if not self.held_out:
            return "No image could be kept aside, so it is unknown whether the guide helps."
        figures = ", ".join(
            f"{title} {self.before[name]:.4f} → {self.after[name]:.4f}"
            for name, title in (("asa", "accuracy"), ("boundary_recall", "boundary recall"))
        )
        verdict = "The guide helps" if self.helps else "The guide does not help"
        return (
            f"{verdict}. On {plural(len(self.held_out), 'image')} kept aside, at "
            f"{self.after['K']:,.0f} superpixels: {figures}."
        )
