"""BASS on the CPU. All that touches pixels is in integers, so no order of threads matters."""
