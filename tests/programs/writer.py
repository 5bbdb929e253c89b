"""Stands in for a runtime: on command it maps a copy of a capture, and mistreats it."""

import ctypes
import mmap
import os
import sys
import threading
import time

PR_SET_DUMPABLE = 4
PR_SET_NAME = 15

libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_ssize_t


def prctl(option, argument):
    assert libc.prctl(option, argument, *[ctypes.c_ulong(0)] * 3) == 0


def lengthen_maps(directory, seconds):
    """Maps a file with a long path until reading /proc/self/maps takes that much CPU time."""
    home = os.getcwd()
    os.chdir(directory)
    for _ in range(4000):
        os.mkdir("d")
        os.chdir("d")
    file = os.open("file", os.O_RDONLY | os.O_CREAT)
    os.chdir(home)

    def add(count):
        length, offset = ctypes.c_size_t(1), ctypes.c_long(0)
        for _ in range(count):
            address = libc.mmap(
                None, length, mmap.PROT_READ, mmap.MAP_PRIVATE, file, offset
            )
            assert address != -1

    def cost():
        started = time.thread_time()
        with open("/proc/self/maps", "rb", buffering=0) as maps:
            while maps.read(1 << 16):
                pass
        return time.thread_time() - started

    add(500)
    add(int(500 * seconds / min(cost() for _ in range(3))))


def obey():
    # A mapping ends with the last reference to it.
    mappings = []
    for line in sys.stdin:
        command, *words = line.split()
        if command == "map":
            with open(words[0], "rb") as capture:
                content = capture.read()
            file = os.open(words[1] + str(os.getpid()), os.O_RDWR | os.O_CREAT, 0o600)
            os.pwrite(file, content, 0)
            mappings.append(mmap.mmap(file, len(content)))
        elif command == "open":
            file = os.open(words[0], os.O_RDWR)
            mappings.append(mmap.mmap(file, 0))
        elif command == "unmap":
            mappings.pop().close()
        elif command == "load":
            with open(words[0], "rb") as library:
                mappings.append(
                    mmap.mmap(library.fileno(), 0, mmap.MAP_PRIVATE, mmap.PROT_EXEC)
                )
        elif command == "truncate":
            os.ftruncate(file, int(words[0]))
        elif command == "restore":
            os.pwrite(file, content, 0)
        elif command == "fork":
            parent_is_gone, _held_by_parent = os.pipe()
            child = os.fork()
            if child == 0:
                os.close(_held_by_parent)
                os.read(parent_is_gone, 1)
                os._exit(0)
            print(child, flush=True)
            continue
        elif command == "exec":
            os.execvp(words[0], words)
        elif command == "rename":
            prctl(PR_SET_NAME, words[0].encode())
        elif command == "allocate":
            mappings.append(mmap.mmap(-1, 1 << 20))
        elif command == "turn-non-dumpable":
            prctl(PR_SET_DUMPABLE, ctypes.c_ulong(0))
        elif command == "threads":
            for _ in range(int(words[0])):
                threading.Thread(target=threading.Event().wait, daemon=True).start()
        elif command == "lengthen-maps":
            lengthen_maps(words[0], float(words[1]))
        elif command == "end-main-thread":
            threading.Thread(target=obey).start()
            print("done", flush=True)
            libc.pthread_exit(None)
        print("done", flush=True)
    os._exit(0)


print("ready", flush=True)
obey()
