"""Seconds to import a module, and which array libraries came with it."""

import json
import sys
import time

if __name__ == "__main__":
    start = time.perf_counter()
    __import__(sys.argv[1])
    seconds = time.perf_counter() - start
    print(json.dumps([seconds, [name for name in ("cupy", "torch") if name in sys.modules]]))
