"""A fixed Hugging Face model as a folder that plain `from_pretrained` loads."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from normscope.files.writers import new_folder
from normscope.models.facts.fix import Fix
from normscope.models.failures import failing_as
from normscope.models.fixing.script import loaded_script, write_script
from normscope.models.inputs import processors
from normscope.models.pytorch import hugging_face
from normscope.models.pytorch.copies import fresh_copy


def write_checkpoint(path: Path, model: Any, fix: Fix) -> Any:
    """Write the rescaled weights, and fix.py for the rest. Return the model read back."""
    weights_only = Fix(
        format=fix.format, clamped=fix.clamped, exponents=fix.exponents, offsets=fix.offsets
    )
    rescaled = loaded_script(weights_only).apply(fresh_copy(model))
    _follow_with_epsilon(rescaled.config, fix)
    with new_folder(path) as folder, processors.quietly(), failing_as(f"cannot write {path}"):
        rescaled.save_pretrained(folder)
        processors.copy_processor(model.name_or_path, folder)
        in_code = fix.guards, fix.guarded_calls, fix.scaled_first, fix.clamped_in_code, fix.wide
        if fix.clamped or fix.sums or any(in_code):
            write_script(folder / "fix.py", replace(fix, exponents={}))
    return hugging_face.load(str(path))[0]


def _follow_with_epsilon(config: Any, fix: Fix) -> None:
    """Scale an epsilon of the configuration, if the inputs of all its layers are scaled alike."""
    for name, eps in list(vars(config).items()):
        layers = (key for key in fix.guards if "eps" in name and fix.guards[key].old_eps == eps)
        exponents = {fix.layer_exponents.get(layer, 0) for layer in layers}
        if len(exponents) == 1:
            setattr(config, name, eps * 4.0 ** exponents.pop())
