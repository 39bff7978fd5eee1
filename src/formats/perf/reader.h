// Reads a perf.data file, pipe or directory, and passes on its records.
#pragma once

#include "formats/perf/observer.h"
#include "formats/perf/record_stream.h"

namespace rootward::perf {

class RecordHandler {
 public:
  virtual ~RecordHandler() = default;

  // In time order, as far as the records have times.
  virtual void on_kernel_record(const Record& record) = 0;

  // As soon as they are read. Those that FileInfo takes in are left out.
  virtual void on_tool_record(u32 type, Bytes record) = 0;
  virtual void on_aux_trace(AuxTrace&& trace) = 0;
};

class Reader {
 public:
  using Progress = std::function<void(u64 done, u64 total)>;

  // Both read the events and features. `input` must outlive the reader.
  static Result<std::unique_ptr<Reader>> open(InputStream& input);
  static Result<std::unique_ptr<Reader>> open_directory(const std::string& path);

  void read(RecordHandler& handler, const Progress& on_progress);

  const FileInfo& info() const { return info_; }
  const Damage& damage() const { return damage_; }
  Expansion& expansion() { return expansion_; }

  // When the file was last written, in nanoseconds since 1970; 0 for a pipe.
  u64 modified() const { return modified_; }

 private:
  struct Part {
    RecordStream stream;
    u64 time = 0;  // Of the last record read.
    bool ended = false;
  };

  explicit Reader(const InputStream* input) : expansion_(input) {}

  Result<> open_file(int file, const std::string& name);
  void add_part(ByteSource source);
  void read_pipe_header();
  bool take_in(const Record& record, RecordStream& stream);
  void pass_on_tool_record(const Record& record, RecordStream& stream, RecordHandler& handler);
  void pass_on_initial_maps(RecordHandler& handler);
  Part* part_furthest_behind();
  u64 bytes_read();

  FileInfo info_;
  Damage damage_;
  Expansion expansion_;
  std::vector<UniqueFd> files_;
  std::deque<Part> parts_;
  u64 total_size_ = 0;
  u64 modified_ = 0;
  std::string split_record_;
};

}  // namespace rootward::perf
