"""What the window is asked to open with."""

from dataclasses import dataclass, replace

from normscope.kernels import BackendName
from normscope.loading.inputs import Inputs
from normscope.loading.sources import Source
from normscope.preset_table import Preset
from normscope_app.state.choices import with_preset
from normscope_app.state.labs import LabName, lab_using
from normscope_app.state.lessons import Lesson
from normscope_app.state.state import Settings, State


@dataclass(frozen=True, kw_only=True)
class Start:
    """A lesson, or a file with whatever overrules the settings that it leads to."""

    source: Source = State.source
    lesson: Lesson | None = None
    preset: Preset | None = None
    settings: Settings | None = None
    lab: LabName | None = None
    backend: BackendName = "auto"

    def applied_to(self, state: State, inputs: Inputs) -> State:
        if self.preset:
            state = with_preset(state, self.preset, inputs.files.input(state.source).layout)
        return replace(
            state,
            settings=self.settings or state.settings,
            lab=self.lab or (lab_using(self.preset.kind) if self.preset else state.lab),
            backend=state.backend if self.backend == "auto" else self.backend,
        )
