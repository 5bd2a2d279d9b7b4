"""`python -m ninetoothed`."""

import sys

from ninetoothed._cli import main

if __name__ == "__main__":
    sys.exit(main())
