import subprocess
import sys

import pytest

from verify.core.render_process import has_render_process, submit_rendering

SCRIPT = """
import os, signal
from verify.core.render_process import start_render_process, submit_rendering

os.sched_getaffinity = lambda pid: {0, 1}
with start_render_process("json"):
    child_pid = submit_rendering(os.getpid)()
    os.kill(child_pid, signal.SIGKILL)
    print(child_pid != os.getpid(), submit_rendering(os.getpid)() == os.getpid())
"""


def test_without_a_process_the_caller_renders():
    assert not has_render_process()
    assert submit_rendering(divmod, 7, 2)() == (3, 1)


@pytest.mark.skipif(sys.platform != "linux", reason="processes are forked only on Linux")
def test_a_child_renders_and_the_parent_takes_over_if_it_is_killed():
    process = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True)
    assert process.stdout.split() == ["True", "True"]
