import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]


def millrace(*args):
    """Runs the checkout's command line, which is not the wheel's copy."""
    command = [os.environ.get("MILLRACE_NODE", "node"), REPOSITORY / "bin/millrace.js", *args]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def start_python(code, *args, env=(), **options):
    command = [sys.executable, "-u", "-c", textwrap.dedent(code), *args]
    return subprocess.Popen(command, env={**os.environ, **dict(env)}, stdout=subprocess.PIPE, text=True, **options)


def run_python(code, *args, **options):
    with start_python(code, *args, **options) as process:
        printed = process.communicate()[0]
    assert process.returncode == 0
    return printed


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
