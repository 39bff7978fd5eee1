#include "capture/ptrace/tracer.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <map>

#include "capture/ptrace/interrupted_call.h"
#include "capture/ptrace/preemption.h"
#include "capture/ptrace/privileged_exec.h"
#include "os/clock.h"
#include "os/priority.h"
#include "os/process_status.h"
#include "os/task_stat.h"

namespace rootward::ptracing {
namespace {

constexpr int kMillisecondsBetweenChecks = 25;
constexpr u64 kTimeBetweenChecks = kMillisecondsBetweenChecks * u64{1'000'000};

// Without the mark, a thread that stands in a call when we are killed would get SIGTRAP.
constexpr u64 kTraceOptions = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC;
constexpr int kCallStop = SIGTRAP | 0x80;

// Why a thread has stopped, as waitid tells it.
struct StopCause {
  int event() const { return status >> 8; }
  bool is_exec() const { return event() == PTRACE_EVENT_EXEC; }
  bool is_call() const { return status == kCallStop; }
  bool is_job_control() const { return event() == PTRACE_EVENT_STOP && (status & 0xff) != SIGTRAP; }
  int signal() const { return event() == 0 && !is_call() ? status : 0; }

  int status = 0;
};

// An inspector fails if it finds a thread traced. It may have been cloned since the recorder looked.
bool has_new_inspector(const Request& request) {
  constexpr i32 kMostNewTasks = 64;
  if (request.newest_known_task == 0) return false;
  i32 known = request.newest_known_task;
  for (i32 newest = 0; (newest = newest_task_id()) != known;) {
    if (newest < known || newest > request.newest_known_task + kMostNewTasks) return true;
    while (known < newest)
      if (const auto task = TaskStat::read(TaskFile(++known, "stat"));
          task && task->parent == request.pid && task->is_inspector())
        return true;
  }
  return false;
}

class Tracer {
 public:
  Tracer(int channel, std::optional<FosteredCommand> command) : channel_(channel), command_(command) {}

  void run() {
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    const UniqueFd news(::signalfd(-1, &children, SFD_NONBLOCK));
    for (take_news(); channel_ >= 0 || !tracees_.empty(); check_on_tracees()) {
      std::array<pollfd, 2> watched{{{news.get(), POLLIN}, {channel_, POLLIN}}};
      ::poll(watched.data(), watched.size(), tracees_.empty() ? -1 : kMillisecondsBetweenChecks);
      if (watched[1].revents != 0) take_request();
      if (signalfd_siginfo signal{};
          watched[0].revents != 0 && ::read(news.get(), &signal, sizeof signal) > 0)
        take_news();
    }
  }

 private:
  struct Tracee {
    i32 pid = 0;
    bool is_owed_answer = true;
    bool must_exec_again = false;
    bool is_in_part = false;  // Between the entry and the exit of a part of `call`.
    u64 held_until = 0;
    std::optional<StopCause> after_release{};  // The stop that it stands in while it is held.
    std::optional<UnfinishedCall> call{};
    std::optional<Preemption> preemption{};
  };

  void take_request() {
    Request asked;
    if (::recv(channel_, &asked, sizeof asked, 0) != sizeof asked) channel_ = -1;
    if (channel_ < 0 || asked.kind == Request::hold_no_more)
      is_letting_go_ = true;
    else if (asked.kind == Request::stop)
      stop(asked);
    else
      release(asked.tid);
  }

  void send(const Answer& answer) const { ::send(channel_, &answer, sizeof answer, MSG_NOSIGNAL); }

  void stop(const Request& asked) {
    const auto answer = [&](Answer::Outcome outcome) { send({outcome, asked.pid, asked.tid}); };
    std::optional<Preemption> preemption;
    if (asked.moment != Moment::any) {
      preemption = preempter_.preempt(asked.pid, asked.tid, asked.moment == Moment::running);
      if (preemption->outcome != Preemption::caught)
        return answer(preemption->outcome == Preemption::escaped ? Answer::missed : Answer::not_running);
    }
    // A thread in the rest of a call has the stack that it was stopped with, and is not disturbed.
    if (const auto known = tracees_.find(asked.tid); known != tracees_.end()) {
      known->second.is_owed_answer = true;
      if (known->second.call) hold(asked.tid, known->second.call->registers(), true);
      return;
    }
    if (has_new_inspector(asked)) return answer(Answer::missed);
    if (!request(PTRACE_SEIZE, asked.tid, 0, kTraceOptions))
      return answer(errno == ESRCH ? Answer::missed : Answer::refused);
    request(PTRACE_INTERRUPT, asked.tid);
    // A check now would find nothing, and keep the thread waiting.
    if (tracees_.empty()) next_check_ = monotonic_now() + kTimeBetweenChecks;
    tracees_[asked.tid] = {.pid = asked.pid, .preemption = std::move(preemption)};
  }

  void hold(i32 tid, const ThreadRegisters& registers, bool is_in_call) {
    Tracee& tracee = tracees_.at(tid);
    tracee.is_owed_answer = false;
    const u64 now = monotonic_now();
    tracee.held_until = now + kLongestHold;
    send({Answer::stopped, tracee.pid, tid, now, registers, is_in_call});
  }

  void release(i32 tid) {
    const auto known = tracees_.find(tid);
    if (known == tracees_.end() || std::exchange(known->second.held_until, 0) == 0) return;
    const std::optional<StopCause> cause = std::exchange(known->second.after_release, std::nullopt);
    if (cause) go_on(tid, *cause);
  }

  void go_on(i32 tid, StopCause cause) {
    if (tracees_.at(tid).call) return go_on_with_call(tid, cause);
    let_go(tid, cause.signal());
  }

  void let_go(i32 tid, int signal) {
    request(PTRACE_DETACH, tid, 0, signal);
    forget(tid);
  }

  void forget(i32 tid) {
    if (const auto node = tracees_.extract(tid); node && node.mapped().is_owed_answer)
      send({.pid = node.mapped().pid, .tid = tid});
  }

  // A stop is only looked at, and not taken, while it holds a signal: were we killed then, the kernel would
  // deliver the signal of the one and drop that of the other.
  void take_news() {
    for (siginfo_t news{};
         ::waitid(P_ALL, 0, &news, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 && news.si_pid != 0;
         news = {}) {
      const i32 tid = news.si_pid;
      if (news.si_code == CLD_TRAPPED) {
        on_stop(tid, {news.si_status});
        continue;
      }
      // This also passes the exit of a traced process on to its parent.
      if (command_ && tid == command_->pid)
        std::exchange(command_, std::nullopt)->reap();
      else
        ::waitpid(tid, nullptr, WNOHANG | __WALL);
      forget(tid);
    }
  }

  void leave_stopped(i32 tid, StopCause cause) {
    siginfo_t taken{};
    ::waitid(P_PID, tid, &taken, WSTOPPED | WNOHANG | __WALL);
    tracees_.at(tid).after_release = cause;
  }

  void on_stop(i32 tid, StopCause cause) {
    if (cause.is_exec()) return on_exec(tid);
    const auto known = tracees_.find(tid);
    if (known == tracees_.end()) return let_go(tid, cause.signal());
    Tracee& tracee = known->second;
    if (tracee.held_until != 0) return leave_stopped(tid, cause);
    if (tracee.call) return go_on_with_call(tid, cause);
    const bool is_wanted = !tracee.preemption || tracee.preemption->took_its_cpu();
    if (tracee.must_exec_again) prepare_to_exec_again(tid);
    const auto registers = read_registers(tid);
    if (!registers || tracee.must_exec_again || interrupts_anyway(tid, cause))
      return let_go(tid, cause.signal());

    const std::optional<SystemCall> call = call_being_left(tid, *registers);
    if (call) tracee.call = UnfinishedCall::repair(tid, *registers, *call);
    if (is_wanted) {
      hold(tid, *registers, call.has_value());
      return leave_stopped(tid, cause);
    }
    tracee.is_owed_answer = false;
    send({Answer::not_running, tracee.pid, tid});
    go_on(tid, cause);
  }

  // Whether the program would have had its call interrupted without us.
  static bool interrupts_anyway(i32 tid, StopCause cause) {
    return cause.is_job_control() || (cause.signal() != 0 && !is_ignored(tid, cause.signal()));
  }

  // The thread has taken the id of its process. Its registers can be set only after the call has returned.
  void on_exec(i32 tid) {
    if (u64 former = 0; request(PTRACE_GETEVENTMSG, tid, 0, reinterpret_cast<u64>(&former)))
      forget(static_cast<i32>(former));
    forget(tid);
    if (!runs_privileged_file(tid)) return let_go(tid, 0);
    tracees_[tid] = {.pid = tid, .is_owed_answer = false, .must_exec_again = true};
    request(PTRACE_INTERRUPT, tid);
    request(PTRACE_CONT, tid);
  }

  // It is never let go at a call's entry, which would count as a signal and interrupt the call.
  void go_on_with_call(i32 tid, StopCause cause) {
    Tracee& tracee = tracees_.at(tid);
    UnfinishedCall& call = *tracee.call;
    bool goes_on = !interrupts_anyway(tid, cause);
    if (cause.is_call()) tracee.is_in_part = !tracee.is_in_part;
    if (cause.is_call() && !tracee.is_in_part) {
      const auto registers = read_registers(tid);
      goes_on = registers && call.add(result_in(*registers));
    }
    if (tracee.is_in_part || (goes_on && call.prepare_part())) {
      request(PTRACE_SYSCALL, tid);
      return;
    }
    call.finish();
    let_go(tid, cause.signal());
  }

  // No news comes of a main thread that exits before the others, or that another's exec replaces.
  void check_on_tracees() {
    const u64 now = monotonic_now();
    if (now < next_check_ && !is_letting_go_) return;
    next_check_ = now + kTimeBetweenChecks;
    std::vector<i32> overdue;
    std::vector<i32> vanished;
    for (const auto& [tid, tracee] : tracees_) {
      if (tracee.held_until != 0) {
        if (now > tracee.held_until || is_letting_go_) overdue.push_back(tid);
      } else if (tid == tracee.pid && !is_traced_and_alive(tid)) {
        vanished.push_back(tid);
      }
    }
    for (const i32 tid : overdue) release(tid);
    for (const i32 tid : vanished) forget(tid);
  }

  static bool is_traced_and_alive(i32 tid) {
    const ProcessStatus status(std::to_string(tid));
    return status.last_number("TracerPid") == static_cast<u64>(::getpid()) &&
           !status.field("State").starts_with('Z');
  }

  int channel_;
  std::optional<FosteredCommand> command_;
  std::map<i32, Tracee> tracees_;
  Preempter preempter_;
  u64 next_check_ = 0;
  bool is_letting_go_ = false;
};

}  // namespace

void run_tracer(int channel, std::optional<FosteredCommand> command) {
  sigset_t all;
  sigfillset(&all);
  ::sigprocmask(SIG_BLOCK, &all, nullptr);
  ::signal(SIGCHLD, SIG_DFL);
  take_helper_name("ptrace-helper");
  set_nice(-20);
  ask_for_short_time_slices();

  // It may outlast us, and must keep no pipe of ours open.
  const int reports = command ? ::fcntl(command->reports, F_DUPFD, STDERR_FILENO) : -1;
  ::dup2(channel, STDIN_FILENO);
  if (command) command->reports = ::dup2(reports, STDOUT_FILENO);
  ::closefrom(command ? STDERR_FILENO : STDOUT_FILENO);
  Tracer(STDIN_FILENO, command).run();
  ::_exit(0);
}

}  // namespace rootward::ptracing
