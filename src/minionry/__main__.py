"""`python -m minionry`."""

from minionry.cli.main import main

main()
