"""`make bench`: the monitor beside its peers. A number scales the sizes: `make bench ARGS=0.1`."""

import runpy
import sys

from benchmarks import files, serving, topics

scale = float(sys.argv[1]) if sys.argv[1:] else 1.0
for part in (topics, files, serving):
    part.main(scale)
print()
runpy.run_module("benchmarks.python_api", run_name="__main__")
