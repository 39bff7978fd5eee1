// The header of a perf.data file, and the attributes and features that it points to.
#pragma once

#include "formats/perf/record_stream.h"

namespace rootward::perf {

constexpr std::size_t kPipeHeaderSize = 16;

bool has_magic(Bytes start);

// Both need kPipeHeaderSize bytes that begin with the magic.
bool is_swapped(Bytes start);
bool is_pipe_mode(Bytes start);

// Fills `info` from a file that is not in pipe mode, and gives its records' bytes.
Result<ByteSource> read_file_header(int file, const std::string& name, FileInfo& info, Damage& damage,
                                    Expansion& expansion);

}  // namespace rootward::perf
