"""`python -m minionry`."""

import sys

from minionry.cli.main import main

sys.exit(main())
