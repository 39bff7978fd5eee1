#include "sinks/file/file_sink.h"

namespace rootward {

Result<std::unique_ptr<FileSink>> FileSink::create(const std::string& path) {
  auto sink = std::make_unique<FileSink>();
  RW_ASSIGN(sink->file_, RecordingFile::create(path));
  return sink;
}

void FileSink::start(const RunTables& run, u64 time) {
  recording_.emplace(std::move(file_), run, time, std::make_shared<SharedNamer>(run.symbols));
}

Result<> FileSink::finish(u64 /*time*/, std::vector<std::string>& notes) {
  recording_->close();
  return recording_->finish(notes);
}

}  // namespace rootward
