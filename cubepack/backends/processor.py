"""Which processor this is."""

import functools
import platform
import re

_FIELDS = re.compile(r"(vendor_id|cpu family|model|model name|flags|Features|CPU \w+)\s*:")


@functools.cache
def processor() -> str:
    """The lines of /proc/cpuinfo that tell one kind from another."""
    try:
        with open("/proc/cpuinfo", errors="replace") as info:
            lines = []
            while line := info.readline().strip():  # the first processor only: reading all is slow
                lines.append(line)
    except OSError:
        return platform.node()
    return "\n".join(filter(_FIELDS.match, lines))
