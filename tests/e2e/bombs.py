"""Small inputs that claim, or unpack to, far more than they hold."""

import resource
import struct
import subprocess
import zlib

from harness import rootward

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30


def capped(*arguments, memory=GIB, heap=None, **options):
    """Runs rootward with a cap on its address space or its heap, and one on CPU time to end a hang."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA if heap else resource.RLIMIT_AS, (heap or memory,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    return rootward(*arguments, preexec_fn=cap, **options)


def gzipped(*parts):
    """Each part is bytes, or (bytes, times). A repeated part is compressed once, as a member of its own."""
    parts = [part if isinstance(part, tuple) else (part, 1) for part in parts]
    return b"".join(zlib.compress(content, wbits=31) * times for content, times in parts)


def zstd(*parts):
    """One frame, of bytes as they are and of (byte, times), which takes 4 bytes for each 128 KiB."""
    blocks, size = [], 0
    for part in parts:
        is_run = isinstance(part, tuple)
        length = part[1] if is_run else len(part)
        for start in range(0, length, 128 * KIB):
            piece = min(128 * KIB, length - start)
            content = part[0] if is_run else part[start:start + piece]
            blocks.append((piece << 3 | is_run << 1).to_bytes(3, "little") + content)
        size += length
    return b"\x28\xb5\x2f\xfd\xc0\x38" + struct.pack("<Q", size) + b"".join(blocks) + b"\1\0\0"


def packed_by(program, content):
    return subprocess.run([program, "-c", "-1"], input=content, capture_output=True, check=True).stdout


def leb(*numbers):
    encoded = bytearray()
    for number in numbers:
        while number >= 0x80:
            encoded.append(number & 0x7f | 0x80)
            number >>= 7
        encoded.append(number)
    return bytes(encoded)


def field(number, content):
    """Of a protocol buffer."""
    if isinstance(content, int):
        return leb(number << 3, content)
    return leb(number << 3 | 2, len(content)) + content


def pprof_start(*strings):
    """One type of sample, whose name is string 1; `strings` count from 3."""
    texts = b"".join(field(6, text) for text in (b"", b"samples", b"count", *strings))
    return field(1, field(1, 1) + field(2, 2)) + texts


def chunk_header(kind, stored_size, size, checksum=0):
    header = b"\x89RWC" + struct.pack("<4I", kind, stored_size, size, checksum)
    return header + struct.pack("<I", zlib.crc32(header))


def chunk(kind, *parts):
    stored = zstd(*parts)
    size = struct.unpack_from("<Q", stored, 6)[0]
    return chunk_header(kind, len(stored), size, zlib.crc32(stored)) + stored


RECORDING = b"ROOTWARD\1\0\0\0"
DEFINITIONS, SAMPLES, FACTS, SIZES = 1, 2, 3, 4

# The first definitions up to their list of stacks: two frames in "f", an event and a thread.
BEFORE_STACKS = (leb(1, 1, 1) + b"f" + leb(0, 1, 2, 0, 0, 2, *[0, 0, 1, 0, 0, 0] * 2)
                 + leb(1, 1) + b"e" + leb(0, 0, 1, 2, 2, 0))


def perf_record(kind, body=b""):
    return struct.pack("<IHH", kind, 2, 8 + len(body)) + body


PERF_ATTRIBUTE = struct.pack("<II4Q", 1, 64, 0, 1, 1, 0).ljust(64, b"\0")
PERF_PIPE = b"PERFILE2" + struct.pack("<Q", 16) + perf_record(64, PERF_ATTRIBUTE)


def compressed_records(packed):
    return b"".join(perf_record(81, packed[at:at + 60000]) for at in range(0, len(packed), 60000))


def perf_file_start(feature_size):
    """A file with one sample, up to the content of its one feature, which is the host's name."""
    sample = perf_record(9, bytes(8))
    header = b"PERFILE2" + struct.pack("<9Q24x", 104, 80, 104, 80, 184, len(sample), 0, 0, 1 << 3)
    return header + PERF_ATTRIBUTE + bytes(16) + sample + struct.pack("<2Q", 216, feature_size)
