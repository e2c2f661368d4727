"""Copies, packs, unpacks and swaps volumes on a node. It needs Python 3.8 and, for backups, GNU tar and gzip.

Usage: copier.py send|receive|pack|unpack|swap|inspect ARGUMENT...

`send` makes one pass over a tree for each line on its input, and writes what has changed since its last pass.
`receive` applies that to another tree. A message between them is a line of JSON, which may be followed by bytes.
"""
import ctypes
import errno
import hashlib
import json
import os
import select
import shutil
import stat
import subprocess
import sys
import time
import zlib
from collections import deque
from concurrent.futures import ThreadPoolExecutor

# A changed file is read in chunks, and the blocks whose digests differ are sent.
CHUNK = 1 << 20
BLOCK = 1 << 15
DIGEST = 16
THREADS = min(4, len(os.sched_getaffinity(0)))
# Some file systems keep times in whole seconds, so a file that changed this recently can change again unnoticed.
TIME_STEP_NS = 1_100_000_000
# The host gives each file its own label.
HOST_ATTRIBUTE = "security.selinux"
CHANGED_MEANWHILE = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.EINVAL, errno.ENODATA)
# Up to this many changed files are flushed one by one, so that a last pass does not wait for the whole disk.
FEW_FILES = 100
PUNCH_HOLE = 3
AT_FDCWD, RENAME_EXCHANGE = -100, 2
TAR_OPTIONS = ["--numeric-owner", "--xattrs", "--xattrs-include=*", "--xattrs-exclude=" + HOST_ATTRIBUTE]

libc = ctypes.CDLL(None, use_errno=True)
stdin, stdout = sys.stdin.buffer, sys.stdout.buffer


class Failure(Exception):
    """Its text is a clause for the user."""


def check(result):
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def emit(message):
    stdout.write(json.dumps(message).encode() + b"\n")


def report(**progress):
    emit(progress)
    stdout.flush()


def volumes_in(root):
    return [os.path.join(root, name) for name in sorted(os.listdir(root))]


def flush(path, call=libc.fsync):
    fd = os.open(path, os.O_RDONLY)
    try:
        check(call(fd))
    finally:
        os.close(fd)


def flush_disk(folder):
    """This also waits for all that other programs have written there."""
    flush(folder, libc.syncfs)


def require_room(path, size):
    """Leaves part of the disk free, since running services write to it too."""
    disk = os.statvfs(path)
    reserve = min(256 << 20, disk.f_blocks * disk.f_frsize // 50)
    if disk.f_blocks > 0 and disk.f_bavail * disk.f_frsize < size + reserve:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def attribute_names(path):
    try:
        return [name for name in os.listxattr(path, follow_symlinks=False) if name != HOST_ATTRIBUTE]
    except OSError as error:
        if error.errno == errno.ENOTSUP:
            return []
        raise


def data_by_chunk(fd, size):
    """Yields the number of each chunk that has data, with the ranges of that data. Holes are left out."""
    number, ranges, end = None, [], 0
    while end < size:
        try:
            start = os.lseek(fd, end, os.SEEK_DATA)
            end = min(os.lseek(fd, start, os.SEEK_HOLE), size)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            break
        while start < end:
            if start // CHUNK != number and ranges:
                yield number, tuple(ranges)
                ranges = []
            number = start // CHUNK
            ranges.append((start, min(end, (number + 1) * CHUNK)))
            start = ranges[-1][1]
    if ranges:
        yield number, tuple(ranges)


def compare_chunk(fd, number, ranges, before):
    """Returns what to remember of a chunk, and the runs of its bytes that differ from `before`."""
    known = before[1] if before and before[0] == ranges else b""
    digests, runs = bytearray(), []
    for start, end in ranges:
        data = memoryview(os.pread(fd, end - start, start))
        run_start = None
        for at in range(0, end - start, BLOCK):
            digest = hashlib.sha256(data[at : at + BLOCK]).digest()[:DIGEST]
            if digest == known[len(digests) : len(digests) + DIGEST]:
                run_start = None
            elif run_start is None:
                run_start = at
                runs.append((start + at, data[at : at + BLOCK]))
            else:
                runs[-1] = (start + run_start, data[run_start : at + BLOCK])
            digests += digest
    return number, (ranges, bytes(digests)), runs


class Entry:
    """What the receiver has at one path. `content` is a folder's entries by name, or a file's chunks by number."""

    __slots__ = ("identity", "version", "content")

    def __init__(self, identity):
        self.identity, self.version, self.content = identity, None, {}


class Sender:
    def __init__(self, root):
        self.root = root
        self.pool = ThreadPoolExecutor(THREADS)
        self.volumes = {}
        self.messages = 0
        with open("/proc/self/mounts") as mounts:
            self.types = {fields[1]: fields[2] for fields in map(str.split, mounts)}

    def send(self, kind, path, *details):
        self.messages += 1
        emit([kind, path[len(self.root) + 1 :], *details])

    def make_pass(self):
        for volume in volumes_in(self.root):
            # A write through a memory map changes a file's times only if it is the first since the page was flushed.
            # In a file system that is kept in memory, nothing is ever flushed.
            is_in_memory = self.types.get(volume) in ("tmpfs", "ramfs")
            self.settled_before = 0 if is_in_memory else time.time_ns() - TIME_STEP_NS
            if not self.is_last:
                flush_disk(volume)
            self.first_links = {}
            self.update(volume, self.volumes.setdefault(volume, Entry(None)), os.lstat(volume))
        self.send("end", self.root)
        stdout.flush()

    def update(self, path, entry, status):
        version = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        messages = self.messages
        if stat.S_ISDIR(status.st_mode):
            self.update_folder(path, entry.content)
        if version == entry.version and messages == self.messages:
            return
        entry.version = None
        if stat.S_ISREG(status.st_mode):
            self.update_file(path, entry)
        attributes = {name: os.getxattr(path, name, follow_symlinks=False).hex() for name in attribute_names(path)}
        times = [status.st_atime_ns, status.st_mtime_ns]
        self.send("describe", path, status.st_mode, status.st_uid, status.st_gid, times, attributes)
        if status.st_ctime_ns < self.settled_before:
            entry.version = version

    def update_folder(self, folder, entries):
        names = os.listdir(folder)
        for name in entries.keys() - set(names):
            self.remove(folder, entries, name)
        for name in sorted(names):
            try:
                self.update_name(folder, entries, name)
            except OSError as error:
                # The running service has removed or replaced it. The next pass finds what is there now.
                if self.is_last or error.errno not in CHANGED_MEANWHILE:
                    raise
                self.remove(folder, entries, name)
                self.first_links.clear()

    def remove(self, folder, entries, name):
        if entries.pop(name, None):
            self.send("remove", folder + "/" + name)

    def update_name(self, folder, entries, name):
        path = folder + "/" + name
        status = os.lstat(path)
        kind = stat.S_IFMT(status.st_mode)
        if kind == stat.S_IFSOCK:
            return self.remove(folder, entries, name)
        inode = (status.st_dev, status.st_ino)
        has_links = status.st_nlink > 1 and kind != stat.S_IFDIR
        first, first_entry = self.first_links.get(inode, (None, None)) if has_links else (None, None)
        if first:
            creation = ("link", first[len(self.root) + 1 :])
        elif kind == stat.S_IFLNK:
            creation = ("symlink", os.readlink(path))
        else:
            creation = ("create", kind, status.st_rdev)
        # If the receiver has made the first link anew, as in a new folder, its other links are still to the old file.
        identity = (status.st_ino, first_entry, *creation)
        if name not in entries or entries[name].identity != identity:
            self.remove(folder, entries, name)
            self.send(creation[0], path, *creation[1:])
            entries[name] = Entry(identity)
        if first:
            return
        if has_links:
            self.first_links[inode] = (path, entries[name])
        self.update(path, entries[name], status)

    def compared_chunks(self, fd, size, before):
        """Hashes on several cores, with only a few chunks in memory."""
        ahead = deque()
        for number, ranges in data_by_chunk(fd, size):
            if size <= CHUNK:
                yield compare_chunk(fd, number, ranges, before.get(number))
                continue
            ahead.append(self.pool.submit(compare_chunk, fd, number, ranges, before.get(number)))
            if len(ahead) > 2 * THREADS:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()

    def update_file(self, path, entry):
        fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            size = os.fstat(fd).st_size
            before, entry.content = entry.content, {}
            self.send("open", path, size)
            for number, chunk, runs in self.compared_chunks(fd, size, before):
                if before.pop(number, chunk)[0] != chunk[0]:
                    self.send("clear", self.root, number)
                entry.content[number] = chunk
                for offset, data in runs:
                    self.send("write", self.root, offset, len(data))
                    stdout.write(data)
            for number in before:
                self.send("clear", self.root, number)
        finally:
            os.close(fd)


def send(root):
    """The line `last` says that nothing writes to the tree any more."""
    sender = Sender(root)
    events = select.poll()
    events.register(stdin, select.POLLIN)
    # A shell's pipeline lasts until this end exits too, so it must notice a receiver that fails between two passes.
    events.register(stdout, select.POLLERR)
    while stdout.fileno() not in dict(events.poll()) and (line := stdin.raw.readline()):
        sender.is_last = line == b"last\n"
        sender.make_pass()


def remove(path):
    if stat.S_ISDIR(os.lstat(path).st_mode):
        shutil.rmtree(path)
    else:
        os.unlink(path)


def empty(volume):
    for name in os.listdir(volume):
        remove(os.path.join(volume, name))


class Receiver:
    """Has a method for each kind of message."""

    def __init__(self, root):
        self.root = root
        self.file = None
        self.bytes = 0
        self.changed = []
        self.reported_at = time.monotonic()

    def on_remove(self, path):
        remove(path)

    def on_link(self, path, first):
        os.link(os.path.join(self.root, first), path, follow_symlinks=False)

    def on_symlink(self, path, target):
        os.symlink(target, path)

    def on_create(self, path, kind, device):
        if kind == stat.S_IFDIR:
            os.mkdir(path, 0o700)
        else:
            os.mknod(path, kind | 0o600, device)

    def on_open(self, path, size):
        if self.file is not None:
            os.close(self.file)
        self.file, self.size = os.open(path, os.O_WRONLY | os.O_NOFOLLOW), size
        os.ftruncate(self.file, size)

    def on_clear(self, _root, number):
        start = number * CHUNK
        if libc.fallocate64(self.file, PUNCH_HOLE, ctypes.c_int64(start), ctypes.c_int64(CHUNK)) != 0:
            self.write(bytes(max(0, min(CHUNK, self.size - start))), start)

    def on_write(self, _root, offset, size):
        data = stdin.read(size)
        if len(data) < size:
            raise Failure("the data ended early")
        self.write(data, offset)
        self.bytes += size
        if time.monotonic() > self.reported_at + 0.5:
            self.reported_at = time.monotonic()
            report(bytes=self.bytes)

    def write(self, data, offset):
        require_room(self.file, len(data))
        while data:
            written = os.pwrite(self.file, data, offset)
            data, offset = data[written:], offset + written

    def on_describe(self, path, mode, uid, gid, times, attributes):
        # In this order: a change of owner clears the set-user-id bit and a program's capabilities.
        os.lchown(path, uid, gid)
        for name in set(attribute_names(path)) - attributes.keys():
            os.removexattr(path, name, follow_symlinks=False)
        for name, value in attributes.items():
            os.setxattr(path, name, bytes.fromhex(value), follow_symlinks=False)
        if not stat.S_ISLNK(mode):
            os.chmod(path, stat.S_IMODE(mode))
        os.utime(path, ns=tuple(times), follow_symlinks=False)
        if (stat.S_ISREG(mode) or stat.S_ISDIR(mode)) and len(self.changed) <= FEW_FILES:
            self.changed.append(path)

    def on_end(self, _root):
        if len(self.changed) <= FEW_FILES and all(map(os.path.lexists, self.changed)):
            for path in self.changed:
                flush(path)
        else:
            for volume in volumes_in(self.root):
                flush_disk(volume)
        self.changed = []
        report(bytes=self.bytes, isWhole=True)


def receive(root):
    # Nothing is touched before the first message, so that the worker can still call it off.
    if not stdin.peek(1):
        return
    for volume in volumes_in(root):
        empty(volume)
    receiver = Receiver(root)
    for line in stdin:
        kind, path, *details = json.loads(line)
        getattr(receiver, "on_" + kind)(os.path.join(root, path), *details)


def pack(volume):
    """An engine may drop what is unread after a container exits. So this says its size, and waits for its input to end."""
    options = ["--sparse", "--format=posix", "--warning=none", *TAR_OPTIONS]
    tar = subprocess.Popen(["tar", "--create", *options, "--directory", volume, "."], stdout=subprocess.PIPE)
    gzip = subprocess.Popen([shutil.which("pigz") or "gzip", "-1"], stdin=tar.stdout, stdout=subprocess.PIPE)
    tar.stdout.close()
    size = 0
    while data := gzip.stdout.read1(CHUNK):
        size += stdout.write(data)
    stdout.flush()
    # 1 says that a file changed while it was read, which a live backup allows.
    if gzip.wait() != 0 or tar.wait() not in (0, 1):
        raise Failure("tar or gzip failed")
    print("copier wrote", size, file=sys.stderr, flush=True)
    stdin.read()


def gunzipped():
    """Yields the input in pieces of a bounded size. zlib checks each member against its length and checksum."""
    member, data = zlib.decompressobj(31), b""
    while True:
        data = data or stdin.read1(CHUNK)
        if member.eof:
            # Some programs pad their output with zeros.
            if not data:
                return
            data = data.lstrip(b"\0")
            if not data:
                continue
            member = zlib.decompressobj(31)
        try:
            piece = member.decompress(data, CHUNK)
        except zlib.error:
            raise Failure("the backup is damaged, or is not a .tar.gz")
        if not data and not piece and not member.eof:
            raise Failure("the backup is cut short")
        data = member.unused_data if member.eof else member.unconsumed_tail
        yield piece


def unpack(volume, model):
    """GNU tar refuses a name with `..`, and makes links that lead outside only after it has written all files."""
    # An archive need not have an entry for its root.
    status = os.stat(model)
    os.chown(volume, status.st_uid, status.st_gid)
    os.chmod(volume, stat.S_IMODE(status.st_mode))
    options = ["--same-owner", "--same-permissions", "--delay-directory-restore", "--ignore-zeros", "--warning=none"]
    command = ["tar", "--extract", *options, *TAR_OPTIONS, "--directory", volume]
    with open(os.memfd_create("tar"), "w+b") as said:
        tar = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=said)
        size, tail = 0, b""
        try:
            for piece in gunzipped():
                require_room(volume, len(piece))
                tar.stdin.write(piece)
                size, tail = size + len(piece), (tail + piece[-1024:])[-1024:]
            tar.stdin.close()
        except BrokenPipeError:
            tail = b""
        if tar.wait() != 0:
            said.seek(0)
            raise Failure("the backup cannot be unpacked: " + said.readline(300).decode(errors="replace").strip())
    # tar itself accepts an archive that is cut between two files.
    if size % 512 or tail != bytes(1024):
        raise Failure("the backup is cut short")
    flush_disk(volume)
    report(bytes=size, isWhole=True, folder=str(os.stat(volume).st_ino))


def swap(spare, volume, folder=None):
    """Exchanges two folders in one step, unless that is done: `spare` must still be this `folder`, or else be empty."""
    if stdin.readline() != b"go\n":
        raise Failure("it was called off")
    if str(os.stat(spare).st_ino) == folder if folder else not os.listdir(spare):
        check(libc.renameat2(AT_FDCWD, os.fsencode(spare), AT_FDCWD, os.fsencode(volume), RENAME_EXCHANGE))
    for path in (spare, volume):
        flush(os.path.dirname(path))


def inspect(volume):
    report(bytes=0, folder=str(os.stat(volume).st_ino), isEmpty=not os.listdir(volume))


def main(command, *arguments):
    sys.setrecursionlimit(10_000)
    try:
        {run.__name__: run for run in (send, receive, pack, unpack, swap, inspect)}[command](*arguments)
    except BrokenPipeError:
        # Whoever stopped reading knows why.
        os._exit(1)
    except OSError as error:
        sys.exit("its disk is full" if error.errno in (errno.ENOSPC, errno.EDQUOT) else str(error))
    except Failure as failure:
        sys.exit(str(failure))


main(*sys.argv[1:])
