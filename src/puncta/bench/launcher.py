"""Runs a command, and writes its seconds, CPU seconds and peak megabytes to a file.

A child's peak memory starts from its parent's, so the parent has to be as small as this script.
Usage: launcher.py REPORT COMMAND...
"""

import os
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    report, *command = sys.argv[1:]
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
    seconds = time.perf_counter() - start
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    Path(report).write_text(f"{seconds} {usage.ru_utime + usage.ru_stime} {peak_bytes / 1e6}")
    sys.exit(os.waitstatus_to_exitcode(status))
