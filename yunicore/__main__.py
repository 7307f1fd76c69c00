"""`python -m yunicore` is the `yunicore` command."""

import sys

from yunicore.cli import main

if __name__ == "__main__":
    sys.exit(main())
