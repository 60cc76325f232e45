"""The child process, and the client's side of the protocol in packages/bridge/src/serve.ts."""

import atexit
import contextlib
import io
import itertools
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from typing import TypedDict, cast

from .._errors import ErrorCode, MillraceError
from .._wording import in_python
from .node import node_command
from .progress import Progress, ProgressBar
from .temporary import process_folder
from .values import decode, encode

# Longer than the child gives its own jobs to clean up.
_EXIT_SECONDS = 10
_SHOWN_LOG_CHARACTERS = 2000
# Calls that come by the thousand, and read neither paths nor the environment.
_FREQUENT = frozenset(["transformRow", "next"])
# Several times as long as a row takes.
_POLLING_SECONDS = 0.0005
# A spec has the engine's own names for options.
_OF_SPECS = frozenset(["readSpec", "fromSpec"])


class _Failure(TypedDict):
    code: ErrorCode
    message: str


class Engine:
    """A Node process, which answers one call at a time. It ends when its stdin closes, so it cannot outlive us."""

    def __init__(self) -> None:
        command = [*node_command("dist/bridge.js"), process_folder()]
        self._log_path = os.path.join(process_folder(), "stderr")
        self._log_offset = 0
        with open(self._log_path, "wb") as log:
            # In a session of its own, so that Ctrl-C reaches it once, through this process.
            self.process = subprocess.Popen(
                command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, start_new_session=True
            )
        self._requests = cast(io.FileIO, self.process.stdin)
        self._replies = io.BufferedReader(cast(io.FileIO, self.process.stdout), 2**16)
        self._lock = threading.Lock()
        self._released: deque[int] = deque()
        self._environment = dict(os.environ)
        self.ids = itertools.count()

    @property
    def is_open(self) -> bool:
        return not self._requests.closed

    def call(self, method: str, args: Sequence[object], cwd: str | None = None) -> object:
        """Runs a method of the child's `Session`. Ctrl-C cancels it, and a second Ctrl-C kills the child."""
        message: dict[str, object] = {"call": [method, *args]}
        is_frequent = method in _FREQUENT
        with self._lock:
            if not self.is_open:
                raise MillraceError("The engine that this came from has ended, or is another process's.")
            if not is_frequent:
                message["cwd"] = cwd or os.getcwd()
                if (environment := dict(os.environ)) != self._environment:
                    message["env"] = environment
            request = encode(message)
            try:
                self._send_releases()
                self._send(request)
                if method == "transformRow":
                    self._poll_briefly()
                reply = self._receive()
            except (EOFError, BrokenPipeError):
                raise self._death() from None
            except BaseException:
                self._cancel()
                raise
            if not is_frequent:
                self._environment = environment
                print(self._read_log(), end="", file=sys.stderr)
        if "error" in reply:
            failure = cast(_Failure, reply["error"])
            said = failure["message"]
            raise MillraceError(said if method in _OF_SPECS else in_python(said), failure["code"])
        return reply["result"]

    def release(self, object_id: int) -> None:
        """Safe in a finalizer, which may run in the middle of a call. The next call then does the sending."""
        self._released.append(object_id)
        if self.is_open and self._lock.acquire(blocking=False):
            try:
                with contextlib.suppress(BrokenPipeError):
                    self._send_releases()
            finally:
                self._lock.release()

    def close(self) -> None:
        self._requests.close()
        try:
            self.process.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            self._kill()
        self.close_pipes()

    def close_pipes(self) -> None:
        self._requests.close()
        self._replies.raw.close()

    def _send(self, data: bytes) -> None:
        while data:
            data = data[self._requests.write(data) :]

    def _send_releases(self) -> None:
        if self._released:
            self._send(encode({"release": [self._released.popleft() for _ in range(len(self._released))]}))

    def _poll_briefly(self) -> None:
        """Stays awake for a reply, since waking an idle core can take longer than the child takes over a row."""
        if sys.platform == "win32":
            return
        replies = select.poll()
        replies.register(self._replies, select.POLLIN)
        deadline = time.perf_counter() + _POLLING_SECONDS
        while not replies.poll(0) and time.perf_counter() < deadline:
            os.sched_yield()

    def _read_line(self) -> bytes:
        line = self._replies.readline()
        if not line.endswith(b"\n"):
            raise EOFError
        return line

    def _receive(self) -> Mapping[str, object]:
        reply = decode(self._read_line())
        if "progress" in reply:
            with contextlib.closing(ProgressBar()) as bar:
                while "progress" in reply:
                    bar.update(cast(Progress, reply["progress"]))
                    reply = decode(self._read_line())
        if "bytes" not in reply:
            return reply
        payload = self._replies.read(cast(int, reply["bytes"]))
        if len(payload) != reply["bytes"]:
            raise EOFError
        return {"result": payload}

    def _cancel(self) -> None:
        """Waits for the job to stop. Either pipe may be in the middle of a message, so a marker finds the next."""
        marker = os.urandom(16).hex()
        try:
            self._send(b"\n" + encode({"cancel": marker}))
            while self._read_line() != f"{marker}\n".encode():
                pass
        except (EOFError, BrokenPipeError):
            self._kill()
        except BaseException:
            self._kill()
            raise

    def _kill(self) -> None:
        self.process.kill()
        self.process.wait()
        self.close_pipes()

    def _read_log(self) -> str:
        """What the child has printed since the last time, such as a plugin's messages."""
        with contextlib.suppress(FileNotFoundError), open(self._log_path, "rb") as log:
            log.seek(self._log_offset)
            printed = log.read()
            self._log_offset += len(printed)
            return printed.decode(errors="replace")
        return ""

    def _death(self) -> MillraceError:
        # Its pipes close a moment before its status is known.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(_EXIT_SECONDS)
        self._kill()
        status = self.process.returncode
        message = f"The engine's process ended with status {status}."
        if status < 0:
            message = f"The engine's process was ended by {signal.Signals(-status).name}."
        if "SIGKILL" in message:
            message += " If the machine ran out of memory, set a lower `memory`."
        return MillraceError(f"{message}\n{self._read_log()[-_SHOWN_LOG_CHARACTERS:]}".strip())


_engine: Engine | None = None
_starting = threading.Lock()


def current_engine() -> Engine:
    """This process's engine. It starts on first use, and again if it has died."""
    global _engine
    with _starting:
        if _engine is None or not _engine.is_open:
            _engine = Engine()
            atexit.register(_close, _engine)
        return _engine


def _close(engine: Engine) -> None:
    if engine.is_open:
        engine.close()


def _leave_to_parent() -> None:
    """A fork must not speak on its parent's pipes, nor hold them open when the parent ends."""
    global _starting
    _starting = threading.Lock()
    if _engine:
        _engine.close_pipes()
        _engine._lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
