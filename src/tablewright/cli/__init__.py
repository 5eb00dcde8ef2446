"""The `tablewright` command."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

from tablewright.errors import Error

# Cron calls these all day, and the parser takes longer to import than an idle tick takes.
_PLAIN_TICKS = (["run"], ["run", "--quiet"])


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code: 0 fine, 1 failed, 2 misused, 130 interrupted."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        if arguments in _PLAIN_TICKS:
            from tablewright.pipelines.project import load

            return 0 if load().run(quiet="--quiet" in arguments).announce_failure() else 1
        from tablewright.cli.commands import dispatch

        return dispatch(arguments)
    except Error as error:
        from tablewright.pipelines.secrets import redact

        print(f"Error: {redact(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has had enough; keep the final flush quiet too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
