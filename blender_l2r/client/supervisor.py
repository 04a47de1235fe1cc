"""A script that runs the command in its arguments, and kills its process tree when standard input closes.

Blender holds the other end of that pipe, so the command stops even if Blender is killed. Start this script as the
leader of a new session, since on POSIX it kills its own process group.
"""

import os
import signal
import subprocess
import sys
import threading


def kill_tree_at_end_of_input(child_pid: int) -> None:
    while os.read(0, 1):
        pass
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(child_pid)], stdin=subprocess.DEVNULL)
    else:
        os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    child = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
    threading.Thread(target=kill_tree_at_end_of_input, args=[child.pid], daemon=True).start()
    sys.exit(child.wait())
