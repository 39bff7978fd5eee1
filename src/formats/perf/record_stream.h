// Cuts one file's data into records: undoes zstd, and finds the next record after damage.
#pragma once

#include <memory>

#include "formats/expansion.h"
#include "formats/perf/byte_source.h"
#include "formats/perf/file_info.h"

struct ZSTD_DCtx_s;

namespace rootward::perf {

// What could not be read.
struct Damage {
  u64 unknown_records = 0;
  u64 undeclared_events = 0;  // Records of an event that the file does not describe.
  u64 skipped_bytes = 0;      // That were no records.
  u64 late_records = 0;       // That came after newer ones had been passed on.
  bool cut_off = false;
  bool unfinished = false;  // The header was never completed.
  bool bad_compression = false;
};

struct Record {
  u32 type = 0;
  Bytes bytes;
  u64 file_offset = 0;  // Of the record as it was; 0 if it is compressed or came through a pipe.
  u32 file_size = 0;

  // For a kernel record.
  u16 event = 0;
  u64 time = 0;

  // A sample's stack dump is taken out of `bytes`, and its filled part is either
  // in `user_stack` or still in the file, to be read when it is needed.
  Bytes user_stack;
  u64 user_stack_offset = 0;
  u32 user_stack_size = 0;
};

class RecordStream {
 public:
  RecordStream(ByteSource source, const FileInfo& info, Damage& damage, Expansion& expansion);

  // False at the end. The record's bytes last until the next call of anything here.
  bool next(Record& record);

  // The type of the next record as it is in the file; 0 at the end.
  u32 next_type();

  // For the payloads that follow some records.
  ByteSource& source() { return source_; }
  std::string take_payload(u64 size);

 private:
  struct Frame {
    u32 type = 0;
    u32 size = 0;
  };

  Frame frame_at(const u8* start) const;
  bool starts_records(std::size_t offset, int count, bool any_type);
  std::optional<Frame> find_frame();
  bool next_in_file(Record& record, Frame frame);
  bool next_unpacked(Record& record);
  void start_unpacking(const Record& record);
  bool unpack_more();
  bool identify(Record& record);
  std::optional<std::pair<std::size_t, std::size_t>> locate_dump(const Record& record, std::size_t size);
  void take_dump_out(Record& record);
  bool read_around_dump(Record& record, Frame frame);
  u32 finish_compacting(Record& record, Bytes after_dump, std::size_t dump_size);

  ByteSource source_;
  const FileInfo& info_;
  Damage& damage_;
  Expansion& expansion_;

  std::unique_ptr<ZSTD_DCtx_s, std::size_t (*)(ZSTD_DCtx_s*)> zstd_;
  std::string packed_buffer_;
  Bytes packed_;  // What is left of the last compressed record.
  bool zstd_holds_more_ = false;
  bool zstd_failed_ = false;
  std::vector<u8> unpacked_buffer_;
  Bytes unpacked_;

  std::string compact_;
  SampleRecord scratch_;
};

}  // namespace rootward::perf
