"""`python -m normscope_app` is the `normscope` command."""

import sys

from normscope_app.cli import main

sys.exit(main())
