"""The commands. Each `add_*` declares its flags and sets `run`."""
