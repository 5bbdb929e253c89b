"""Starts two workers that import `shop`, by the start method in its argument. SIGHUP has it exec itself."""

import importlib
import multiprocessing
import os
import signal
import sys


def work():
    importlib.import_module("shop")
    signal.pause()


def reload(*_):
    for child in multiprocessing.active_children():
        child.kill()
        child.join()
    os.execv(sys.executable, [sys.executable, *sys.argv])


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    signal.signal(signal.SIGHUP, reload)
    for _ in range(2):
        multiprocessing.get_context(sys.argv[1]).Process(
            target=work, daemon=True
        ).start()
    signal.pause()
