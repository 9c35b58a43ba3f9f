"""What the benchmark needs of Linux: a network with no way out, and the cost of a tree of processes."""

import fcntl
import os
import re
import shutil
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

UNSHARE = ["unshare", "--map-root-user", "--net"]
OUTSIDE = "SPEED_OUTER_NETWORK"
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


class Failed(Exception):
    """A contender did not do the job, so its time means nothing."""


def is_isolated():
    network = str(Path("/proc/self/ns/net").readlink())
    return os.environ.get(OUTSIDE, network) != network


def can_isolate():
    return bool(shutil.which("unshare")) and subprocess.run([*UNSHARE, "true"]).returncode == 0


def restart_isolated():
    """Run this same command in a new network namespace, which has only a loopback interface."""
    os.environ[OUTSIDE] = str(Path("/proc/self/ns/net").readlink())
    os.execvp(UNSHARE[0], [*UNSHARE, sys.executable, *sys.argv])


def start_loopback():
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def measure(command, folder, exit_code=0, **variables):
    """Run a command to its end, with `folder` as its home and none of the user's settings, keys or proxies."""
    environment = {name: os.environ[name] for name in ("PATH", "LANG", "PYTHONPATH") if name in os.environ}
    environment |= {"HOME": str(folder), "TMPDIR": str(folder), **variables}
    ended, seconds, sizes = threading.Event(), {}, [0]

    def watch():
        while not ended.wait(0.25):
            found = list(_session(process.pid))
            seconds.update({pid: cpu for pid, cpu, _ in found})
            sizes.append(sum(size for _, _, size in found))

    with (folder / "stdout").open("w") as stdout, (folder / "stderr").open("w") as stderr:
        streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
        started = time.monotonic()
        process = subprocess.Popen(command, cwd=folder, env=environment, start_new_session=True, **streams)
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.monotonic() - started
    finally:
        ended.set()
        watcher.join()
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != exit_code:
        output = "".join((folder / name).read_text(errors="replace")[-1500:] for name in ("stdout", "stderr"))
        raise Failed(f"exit {process.returncode}\n{output}")
    # The kernel's totals miss children that nobody waited for, and its peak is one process's. Samples miss brief ones.
    return {
        "started": started,
        "wall_s": wall,
        "cpu_s": max(usage.ru_utime + usage.ru_stime, sum(seconds.values())),
        "peak_mb": max(usage.ru_maxrss, *sizes) * 1024 / 1e6,
    }


def _session(leader):
    """Each process's id, CPU seconds and proportional set size in KiB, which counts a shared page once."""
    for pid in (int(entry.name) for entry in os.scandir("/proc") if entry.name.isdigit()):
        with suppress(OSError):  # It has just ended.
            if os.getsid(pid) == leader:
                user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
                size = re.search(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE)
                yield pid, (int(user) + int(system)) / os.sysconf("SC_CLK_TCK"), int(size[1]) if size else 0
