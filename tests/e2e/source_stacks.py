"""A recording's stacks with their files and lines, which the pprof export has."""

import gzip
from collections import defaultdict

from harness import rootward


def varints(data):
    value = shift = 0
    for byte in data:
        value |= (byte & 0x7f) << shift
        shift += 7
        if byte < 0x80:
            yield value
            value = shift = 0


def fields(message):
    """Maps each field number of a protocol buffer to a list of integers and byte strings."""
    found = defaultdict(list)
    data = iter(message)
    numbers = varints(data)
    for key in numbers:
        value = next(numbers)
        found[key >> 3].append(bytes(next(data) for _ in range(value)) if key & 7 == 2 else value)
    return found


def source_stacks(path, *options):
    """Each stack as a tuple of (function, file, line), outermost first."""
    exported = rootward("export", path, "--format", "pprof", "-o", "-", *options, text=False).stdout
    profile = fields(gzip.decompress(exported))
    strings = [text.decode() for text in profile[6]]
    functions = {entry[1][0]: (strings[sum(entry[2])], strings[sum(entry[4])])
                 for entry in map(fields, profile[5])}
    locations = {entry[1][0]: [(*functions[line[1][0]], sum(line[2])) for line in map(fields, entry[4])]
                 for entry in map(fields, profile[4])}
    return {tuple(frame for location in varints(b"".join(sample[1])) for frame in locations[location])[::-1]
            for sample in map(fields, profile[2])}
