#include "record/aux_recorder.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <thread>

#include "collectors/aux/aux_source.h"
#include "input/read_profile.h"

namespace rootward {

Result<int> record_hardware_trace(const AuxEvent& event, const Target& target, Profile& profile,
                                  SampleSink& sink, const std::function<void(const std::string&)>& on_spool) {
  // /tmp is often in memory, and a trace can be larger than that.
  const char* chosen = std::getenv("TMPDIR");
  const std::string folder = chosen != nullptr ? chosen : "/var/tmp";
  std::string path = folder + "/rootward-trace-XXXXXX";
  const UniqueFd spool(::mkostemp(path.data(), O_CLOEXEC));
  if (!spool)
    return system_error("cannot make a temporary file in " + folder, errno, "Set TMPDIR to another folder.");
  const std::unique_ptr<const char, int (*)(const char*)> remover(path.c_str(), ::unlink);

  RW_ASSIGN(std::unique_ptr<Session> session, Session::create(target));
  int failure = 0;
  session->add(make_aux_source(event, *session, [&](std::string_view bytes) {
    if (failure == 0) failure = write_all(spool.get(), bytes);
    if (failure != 0) session->stop();
  }));
  RW_TRY(session->start());
  on_spool(path);
  std::thread discarder([&session] {
    for (LiveRecords records; session->queue().take(records);) records.clear();
  });
  session->run();
  discarder.join();
  const int status = session->finish();
  session.reset();

  RW_TRY(read_profile("/proc/self/fd/" + std::to_string(spool.get()), {.symbols = {.inline_frames = false}},
                      profile, sink));
  profile.properties["capture"] = event.name;
  if (failure != 0)
    profile.note("The trace ends early: " + system_error("cannot write in " + folder, failure).message + ".");
  return status;
}

}  // namespace rootward
