// Looking at a running process, without stopping or changing it.
#pragma once

#include "model/events.h"
#include "os/clock.h"

namespace rootward {

// Returns how many bytes it got; if none, errno says why. Memory that is backed by a stalled mount
// costs a wait of some seconds, once, and then fails.
std::size_t read_process_memory(i32 pid, u64 address, std::span<u8> into);

struct MapsLine {
  MappingEvent mapping;
  bool is_executable = false;
};

// /proc/PID/maps. Empty if it cannot be read.
std::vector<MapsLine> read_process_maps(i32 pid);
std::vector<MapsLine> parse_process_maps(std::string_view text, i32 pid);

// The numbers among a folder's entries: the pids in /proc, or the tids in /proc/PID/task.
std::vector<i32> numbered_entries(const std::string& folder);
std::vector<i32> threads_of(i32 pid);

// The value of a line of /proc/PID/status, such as "Tgid"; empty if there is none.
std::string process_status(const std::string& pid, std::string_view field);

// Where /proc shows the mapped file, as long as exactly that range is mapped.
std::string map_files_path(const MappingEvent& mapping);

// Opens the mapped file, or else whatever the process could read at its path. Null if it cannot,
// and for a file on a FUSE or network mount: this never waits, and BinaryStore fetches those itself.
std::shared_ptr<UniqueFd> open_mapped_file(const MappingEvent& mapping);

// The same for a file that is to get probes. It waits some seconds for a remote mount to answer.
std::shared_ptr<UniqueFd> open_mapped_file_to_probe(const MappingEvent& mapping);

// The events that would have led to a process as it is now. They have the time 0.
struct RunningProcess {
  std::vector<TaskEvent> threads;
  std::vector<MappingEvent> mappings;
};
RunningProcess describe_running_process(i32 pid);

bool task_exists(i32 tid);

}  // namespace rootward
