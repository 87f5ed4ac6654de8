"""CuPy's side of the launch suite: launch_cupy.py launch|load SOURCE."""

import sys
import time
from statistics import median

import cupy
import numpy

LAUNCHES = 500
BATCHES = 21


def launch(source: str) -> None:
    """Prints the host time of one launch with three arguments."""
    kernel = cupy.RawKernel(source, "add")
    x = cupy.zeros(1, dtype=cupy.float32)
    arguments = (x, numpy.float32(1), numpy.int32(1))
    times = []
    with cupy.cuda.Stream(non_blocking=True) as stream:
        cupy.cuda.Device().synchronize()
        for _ in range(BATCHES + 1):
            start = time.perf_counter()
            for _ in range(LAUNCHES):
                kernel((1,), (32,), arguments)
            times.append((time.perf_counter() - start) / LAUNCHES)
            stream.synchronize()
    assert float(x.get()[0]) == LAUNCHES * (BATCHES + 1)
    print(f"launch_us\t{median(times[1:]) * 1e6}")


def load(source: str) -> None:
    """Prints the time from source to kernel, for the process's first and second program."""
    cupy.cuda.Device().synchronize()
    for name in ("first", "second"):
        start = time.perf_counter()
        cupy.RawKernel(f"{source}// {name}", "twice").compile()
        print(f"{name}_ms\t{(time.perf_counter() - start) * 1e3}")


if __name__ == "__main__":
    {"launch": launch, "load": load}[sys.argv[1]](sys.argv[2])
