"""`python -m jupyter_prof` is `jupyter-prof`."""

import sys

from jupyter_prof.cli import main

if __name__ == "__main__":
    sys.exit(main())
