"""`python -m nlfa` is the same as `nlfa`."""

import sys

from nlfa.cli import main

if __name__ == "__main__":
    sys.exit(main())
