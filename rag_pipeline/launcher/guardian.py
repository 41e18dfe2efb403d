"""A program that cleans up after a server once its launcher is gone, even by SIGKILL.

It reads one JSON object a line until its standard input closes, as the kernel makes it do when the
launcher dies. It runs with the standard library alone.
"""

import contextlib
import glob
import json
import os
import shutil
import signal
import sys
import time


def _end_group(group: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)
        time.sleep(0.1)  # a dying process may still be creating a region


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # a service manager signals every process at once
    orders = {}
    for line in sys.stdin:
        orders.update(json.loads(line))
    if orders.get("group"):
        _end_group(orders["group"])
    if "regions" in orders:
        for region in glob.glob(f"{orders['regions']}*"):
            with contextlib.suppress(OSError):
                os.unlink(region)
        shutil.rmtree(orders["scratch"], ignore_errors=True)


if __name__ == "__main__":
    main()
