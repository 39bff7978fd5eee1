#include "os/task_stat.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace rootward {

TaskFile::TaskFile(i32 pid, std::string_view name)
    : fd_(::open(fmt::format("/proc/{}/{}", pid, name).c_str(), O_RDONLY | O_CLOEXEC)) {}

TaskFile::TaskFile(i32 pid, i32 tid, std::string_view name)
    : TaskFile(pid, fmt::format("task/{}/{}", tid, name)) {}

std::string_view TaskFile::read() const {
  thread_local std::array<char, 1280> text;
  const ssize_t size = ::pread(fd_.get(), text.data(), text.size(), 0);
  return {text.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
}

std::optional<TaskStat> TaskStat::read(const TaskFile& file) {
  const std::string_view text = file.read();
  // The name may hold any character.
  const std::size_t open = text.find('(');
  const std::size_t close = text.rfind(") ");
  if (close == std::string_view::npos || open > close || close + 2 >= text.size()) return std::nullopt;

  // Under their numbers in proc(5). None of the negative ones is of use but as "not 0".
  std::array<u64, 52> fields{};
  std::size_t number = 3;
  for (const char letter : text.substr(close + 3)) {
    if (letter != ' ')
      fields[number] = letter >= '0' ? fields[number] * 10 + (letter - '0') : fields[number];
    else if (++number == fields.size())
      break;
  }
  const u64 tick = 1'000'000'000 / ::sysconf(_SC_CLK_TCK);
  return TaskStat{.comm = std::string(text.substr(open + 1, close - open - 1)),
                  .state = text[close + 2],
                  .parent = static_cast<i32>(fields[4]),
                  .flags = fields[9],
                  .faults = fields[10] + fields[12],
                  .cpu_time = (fields[14] + fields[15]) * tick,
                  .kernel_time = fields[15] * tick,
                  .children_cpu_time = (fields[16] + fields[17]) * tick,
                  .start_code = fields[26],
                  .start_stack = fields[28],
                  .environment_end = fields[51],
                  .exit_signal = fields[38],
                  .cpu = static_cast<u32>(fields[39])};
}

SchedulerTimes SchedulerTimes::read(const TaskFile& file) {
  std::string_view text = trim(file.read());
  SchedulerTimes times;
  for (u64* field : {&times.ran, &times.waited, &times.turns})
    *field = parse_unsigned(take_word(text)).value_or(0);
  return times;
}

i32 newest_task_id() {
  static const UniqueFd file(::open("/proc/loadavg", O_RDONLY | O_CLOEXEC));
  std::array<char, 128> buffer{};
  const ssize_t size = std::max<ssize_t>(::pread(file.get(), buffer.data(), buffer.size(), 0), 0);
  const std::string_view text = trim({buffer.data(), static_cast<std::size_t>(size)});
  return static_cast<i32>(parse_unsigned(text.substr(text.rfind(' ') + 1)).value_or(0));
}

}  // namespace rootward
