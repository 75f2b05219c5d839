"""Speed, memory and quality, beside the peers. `python -m benchmarks` prints them as Markdown."""
