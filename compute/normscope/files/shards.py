"""The index of a model that is saved in several safetensors files or checkpoints."""

import json
from dataclasses import replace
from pathlib import Path

from normscope.errors import InputError
from normscope.files import checkpoints, safetensors
from normscope.files.entry import Contents, unreadable

_LARGEST = 1 << 26
_LACKING = "{} should be in {}, but that is missing or lacks it"


def contents(path: Path) -> Contents:
    """List the tensors of all shards. A shard that is missing hides none of the others."""
    index = json.loads(path.read_bytes()) if path.stat().st_size <= _LARGEST else None
    if not isinstance(index, dict) or not isinstance(shard_of := index.get("weight_map"), dict):
        raise InputError("it has no weight_map, so it is not the index of a model")
    shards = {name: _shard(path.parent, name) for name in dict.fromkeys(shard_of.values())}
    return {
        name: shards[shard].get(name) or unreadable((), "missing", _LACKING.format(name, shard))
        for name, shard in shard_of.items()
    }


def _shard(folder: Path, name: str) -> Contents:
    if Path(name).name != name:
        raise InputError(f"its shard {name} is not in its own folder")
    if not (folder / name).is_file():
        return {}
    reader = safetensors if name.endswith(".safetensors") else checkpoints
    entries = reader.contents(file := folder / name)
    return {key: replace(entry, other_files=(file,)) for key, entry in entries.items()}
