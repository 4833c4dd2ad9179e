"""The daemon in the background. The command that started it reads its output until that is closed."""

import gc
import json
import os
import sys

from minionry.errors import MinionryError
from minionry.home import Home


def _detach() -> None:
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)


def main() -> None:
    gc.disable()  # until it is ready: importing makes many objects, and little garbage

    from minionry.server.daemon import serve

    try:
        serve(Home(), _detach)
    except MinionryError as failure:
        sys.exit(json.dumps({"error": failure.message, "hint": failure.hint}))
    except OSError as failure:
        sys.exit(json.dumps({"error": f"the daemon cannot start: {failure}", "hint": "check that path and its disk"}))


if __name__ == "__main__":
    main()
