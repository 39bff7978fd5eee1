// The field numbers of pprof's profile.proto, and the words that its readers and writer share.
#pragma once

#include <string_view>

namespace rootward::pprof {

struct ProfileField {
  enum : unsigned {
    sample_type = 1,
    sample = 2,
    mapping = 3,
    location = 4,
    function = 5,
    string_table = 6,
    drop_frames = 7,
    time_nanos = 9,
    duration_nanos = 10,
    period_type = 11,
    period = 12,
    comment = 13,
    default_sample_type = 14,
    last = 15,
  };
};

struct ValueTypeField {
  enum : unsigned { type = 1, unit = 2 };
};

struct SampleField {
  enum : unsigned { location_id = 1, value = 2, label = 3 };
};

struct LabelField {
  enum : unsigned { key = 1, text = 2, number = 3, unit = 4 };
};

struct MappingField {
  enum : unsigned {
    id = 1,
    memory_start = 2,
    memory_limit = 3,
    file_offset = 4,
    filename = 5,
    build_id = 6,
    has_functions = 7,
    has_inline_frames = 10,
  };
};

struct LocationField {
  enum : unsigned { id = 1, mapping_id = 2, address = 3, line = 4 };
};

struct LineField {
  enum : unsigned { function_id = 1, line = 2 };
};

struct FunctionField {
  enum : unsigned { id = 1, name = 2, system_name = 3, filename = 4 };

  // Our own, which other readers skip. The first and the last are indexes of strings.
  enum : unsigned { kind = 1000, is_managed = 1001, defined_in = 1002 };
};

// The label in which we say how a stack ended: a StackEnd's name, or kJoined.
constexpr std::string_view kEndLabel = "stack";
constexpr std::string_view kJoined = "joined";

// pprof shows this numeric label of heap profiles in its graphs.
constexpr std::string_view kBytesLabel = "bytes";

// Our comments are "rootward:KEY=VALUE".
constexpr std::string_view kCommentPrefix = "rootward:";

constexpr const char* kNoNamesNote =
    "The profile has no names. To add them: go tool pprof -proto PROGRAM FILE > named.pb.gz";

}  // namespace rootward::pprof
