#include "capture/ptrace/interrupted_call.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/aio_abi.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include "base/text.h"
#include "capture/processor.h"
#include "os/file.h"

namespace rootward::ptracing {
namespace {

constexpr u64 kLargestTransfer = 0x7fff0000;  // The kernel moves little more in one call.
constexpr unsigned kMemoryDevices = 1;        // The major number of /dev/zero and /dev/urandom.

class Descriptor {
 public:
  Descriptor(i32 tid, u64 number)
      : tid_(tid), number_(static_cast<u32>(number)), path_(fmt::format("/proc/{}/fd/{}", tid, number_)) {
    // The file may lie on a remote mount, whose server is not to be asked.
    ::statx(AT_FDCWD, path_.c_str(), AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &status_);
  }

  bool is(mode_t type) const { return (status_.stx_mode & S_IFMT) == type; }
  bool is_memory_device() const { return is(S_IFCHR) && status_.stx_rdev_major == kMemoryDevices; }

  bool blocks() const {
    const std::string text = read_file_or_empty(fmt::format("/proc/{}/fdinfo/{}", tid_, number_));
    for (std::string_view line : split(text, '\n'))
      if (take_word(line) == "flags:")
        return (parse_unsigned(trim(line), 8).value_or(O_NONBLOCK) & O_NONBLOCK) == 0;
    return false;
  }

  bool is_stream_socket() const {
    std::array<char, 32> name{};
    if (!is(S_IFSOCK) || ::getxattr(path_.c_str(), "system.sockprotoname", name.data(), name.size() - 1) < 0)
      return false;
    const std::string_view protocol = name.data();
    if (protocol != "UNIX")
      return protocol.find("TCP") != std::string_view::npos || protocol == "UNIX-STREAM";
    // Before Linux 5.15, all kinds have that name.
    const std::string sockets = read_file_or_empty(fmt::format("/proc/{}/net/unix", tid_));
    for (const std::string_view line : split(sockets, '\n'))
      if (const auto words = split(line, ' ');
          words.size() > 6 && parse_unsigned(words[6]) == status_.stx_ino)
        return parse_unsigned(words[4], 16) == u64{SOCK_STREAM};
    return false;
  }

 private:
  i32 tid_;
  u32 number_;
  std::string path_;
  struct statx status_ {};
};

std::size_t count_argument(const SystemCall& call) { return call.number == SYS_sendfile ? 3 : 4; }
std::size_t buffer_argument(const SystemCall& call) { return call.number == SYS_getrandom ? 0 : 1; }

// Whether nothing but a signal, an error or the end of the data makes the call return a part.
bool moves_all(i32 tid, const SystemCall& call) {
  if (call.number == SYS_getrandom) return true;
  if (call.number == SYS_io_getevents) return call.arguments[4] == 0;  // It has no timeout.
  if (call.number == SYS_copy_file_range) return true;
  const Descriptor file(tid, call.arguments[0]);
  const bool has_message = call.number == SYS_sendmsg || call.number == SYS_recvmsg;
  const auto flags = static_cast<u32>(call.arguments[has_message ? 2 : 3]) & ~u32{MSG_NOSIGNAL};
  switch (call.number) {
    case SYS_read:
    case SYS_readv: return file.is_memory_device();
    case SYS_write:
    case SYS_writev: return (file.is(S_IFIFO) || file.is(S_IFSOCK) || file.is(S_IFCHR)) && file.blocks();
    case SYS_sendfile: return !file.is(S_IFIFO) && file.blocks();
    case SYS_sendto:
    case SYS_sendmsg: return (flags & ~u32{MSG_MORE | MSG_EOR}) == 0 && file.blocks();
    default:
      return (flags & ~u32{MSG_CMSG_CLOEXEC}) == MSG_WAITALL && file.is_stream_socket() && file.blocks();
  }
}

}  // namespace

std::optional<UnfinishedCall::Form> UnfinishedCall::form_of(const SystemCall& call) {
  switch (call.number) {
    case SYS_read:
    case SYS_write:
    case SYS_sendto:
    case SYS_recvfrom:
    case SYS_getrandom: return Form::buffer;
    case SYS_readv:
    case SYS_writev: return Form::vector;
    case SYS_sendmsg:
    case SYS_recvmsg: return Form::message;
    case SYS_sendfile:
    case SYS_copy_file_range: return Form::count;
    case SYS_io_getevents: return Form::events;
    default: return std::nullopt;
  }
}

std::optional<UnfinishedCall> UnfinishedCall::repair(i32 tid, const ThreadRegisters& registers,
                                                     const SystemCall& call) {
  // fallocate on tmpfs undoes its work when it is interrupted, so it would never end between our stops. A
  // connect that is made again has another result if it times out.
  if (call.result == -EINTR && (call.number == SYS_fallocate || call.number == SYS_connect))
    return UnfinishedCall(tid, registers, call, Form::whole);
  // close has freed the descriptor, whatever it says.
  const bool was_interrupted = call.result == -EINTR && call.number != SYS_close;
  const bool found_us_tracing =
      call.number == SYS_ptrace && call.arguments[0] == PTRACE_TRACEME && call.result == -EPERM;
  if (was_interrupted || found_us_tracing) restart_call(tid, registers, call);

  const std::optional<Form> form = form_of(call);
  if (!form || call.result <= 0 || static_cast<u64>(call.result) >= kLargestTransfer) return std::nullopt;
  UnfinishedCall unfinished(tid, registers, call, *form);
  if (!unfinished.find_rest() || !moves_all(tid, call)) return std::nullopt;
  return unfinished;
}

bool UnfinishedCall::find_rest() {
  const auto add_piece = [this](u64 address, u64 size) {
    rest_.push_back({reinterpret_cast<void*>(address), size});
  };
  const auto add_list = [this](u64 address, u64 count) {
    std::vector<iovec> list(std::min<u64>(count, IOV_MAX));
    if (peek(tid_, address, list.data(), list.size() * sizeof(iovec))) rest_.assign(list.begin(), list.end());
  };
  const auto& arguments = call_.arguments;
  if (form_ == Form::buffer)
    add_piece(arguments[buffer_argument(call_)], arguments[buffer_argument(call_) + 1]);
  if (form_ == Form::count) add_piece(0, arguments[count_argument(call_)]);
  if (form_ == Form::events) add_piece(0, arguments[1]);
  if (form_ == Form::vector) add_list(arguments[1], arguments[2]);
  // A stream ends a read at the data that came with a control message.
  if (msghdr message{}; form_ == Form::message && peek(tid_, arguments[1], &message, sizeof message) &&
                        (call_.number == SYS_sendmsg || message.msg_controllen == 0))
    add_list(reinterpret_cast<u64>(message.msg_iov), message.msg_iovlen);

  u64 room = kLargestTransfer;
  for (iovec& piece : rest_) room -= piece.iov_len = std::min<u64>(piece.iov_len, room);
  take_off(call_.result);
  return !rest_.empty();
}

void UnfinishedCall::take_off(u64 amount) {
  for (; !rest_.empty() && rest_.front().iov_len <= amount; rest_.pop_front())
    amount -= rest_.front().iov_len;
  if (rest_.empty()) return;
  rest_.front() = {reinterpret_cast<void*>(reinterpret_cast<u64>(rest_.front().iov_base) + amount),
                   rest_.front().iov_len - amount};
}

bool UnfinishedCall::prepare_part() {
  SystemCall part = call_;
  auto& arguments = part.arguments;
  const Registers at_stop = capture_with(registers_).registers;
  const iovec piece = rest_.empty() ? iovec{} : rest_.front();
  // The program's own list may be read by its other threads, so ours goes where a signal's frame would.
  const u64 list = at_stop[host::kStackPointer] - host::kRedZone - sizeof piece;
  const msghdr message{.msg_iov = reinterpret_cast<iovec*>(list), .msg_iovlen = 1};
  switch (form_) {
    case Form::buffer:
      arguments[buffer_argument(part)] = reinterpret_cast<u64>(piece.iov_base);
      arguments[buffer_argument(part) + 1] = piece.iov_len;
      arguments[4] = arguments[5] = 0;  // The peer's address.
      break;
    case Form::vector:
      if (!poke(tid_, list, &piece, sizeof piece)) return false;
      arguments[1] = list;
      arguments[2] = 1;
      break;
    case Form::message:
      arguments[1] = list - sizeof message;
      if (!poke(tid_, list, &piece, sizeof piece) || !poke(tid_, arguments[1], &message, sizeof message))
        return false;
      break;
    case Form::count: arguments[count_argument(part)] = piece.iov_len; break;
    case Form::events:
      arguments[1] = piece.iov_len;
      arguments[2] -= call_.result;
      arguments[3] += call_.result * sizeof(io_event);
      break;
    case Form::whole: break;
  }
  return write_registers(tid_, about_to_call(registers_, at_stop.pc - kCallInstruction.size(), part));
}

bool UnfinishedCall::add(i64 result) {
  // The stop for the signal that interrupted a part comes before the next, and decides whether to go on.
  constexpr u32 kMostFruitlessParts = 1000;
  if (result == -EINTR || result <= kRestartedCall) return ++fruitless_parts_ < kMostFruitlessParts;
  fruitless_parts_ = 0;
  if (form_ == Form::whole) call_.result = result == -EALREADY ? -EINPROGRESS : result;
  if (form_ == Form::whole || result <= 0) return false;
  call_.result += result;
  take_off(result);
  return !rest_.empty();
}

void UnfinishedCall::finish() const { write_registers(tid_, with_result(registers_, call_.result)); }

}  // namespace rootward::ptracing
