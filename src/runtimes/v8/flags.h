// The options that make V8 name its code. Node accepts both in NODE_OPTIONS.
#pragma once

#include <string_view>

namespace rootward::v8 {

// Writes /tmp/perf-PID.map, and keeps the collector from moving code.
constexpr std::string_view kMapFlag = "--perf-basic-prof";

// Gives each interpreted function its own copy of the interpreter's entry code, and so its own address.
constexpr std::string_view kInterpreterFlag = "--interpreted-frames-native-stack";

}  // namespace rootward::v8
