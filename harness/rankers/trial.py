"""A booster's first reading of a model file, in a process of its own: on a damaged one it may crash, or never stop."""

import os
import subprocess
import sys
import tempfile
from contextlib import suppress

import psutil

# Each library loads faster without the optional ones that it would look for.
_PRELUDE = "import sys; sys.modules.update(dict.fromkeys(['pandas', 'sklearn', 'matplotlib', 'pyarrow', 'dask']))\n"
_SECONDS, _SECONDS_A_MEGABYTE = 8, 1  # of the processor, so that a busy machine makes no difference
_BYTES, _BYTES_A_BYTE = 1 << 30, 100


def survives(script: str, content: bytes) -> bool:
    """Whether a script that reads this from its standard input ends well, in the time and memory that it needs."""
    seconds, memory = _SECONDS + _SECONDS_A_MEGABYTE * len(content) / 1e6, _BYTES + _BYTES_A_BYTE * len(content)
    env = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryFile() as file:
        file.write(content)
        file.seek(0)
        words, quiet = [sys.executable, "-P", "-c", _PRELUDE + script], subprocess.DEVNULL
        with psutil.Popen(words, stdin=file, stdout=quiet, stderr=quiet, env=env) as child:
            try:
                while sum(child.cpu_times()[:2]) < seconds and child.memory_info().rss < memory:
                    with suppress(psutil.TimeoutExpired):
                        return bool(child.wait(0.02) == 0)
            finally:
                with suppress(psutil.NoSuchProcess):
                    child.kill()
    return False
