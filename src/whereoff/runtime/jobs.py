"""How many cores to use."""

import os


def cores() -> int:
    """Those that this process may run on, or WHEREOFF_THREADS."""
    wanted = os.environ.get("WHEREOFF_THREADS", "")
    if wanted.isdecimal() and int(wanted):
        return int(wanted)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
