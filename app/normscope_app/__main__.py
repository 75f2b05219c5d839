"""`python -m normscope_app` is the `normscope` command."""

from normscope_app.cli import run

run()
