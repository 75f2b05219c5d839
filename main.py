"""Start normscope from a checkout: python main.py [FILE]."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[:0] = [str(Path(__file__).parent / root) for root in ("compute", "app", "resources")]
    from normscope_app.cli import run

    run()
