// Prints a run to standard output: traced events as they come, or calls at the end.
#pragma once

#include "sinks/print/hit_printers.h"

namespace rootward {

enum class HitFormat : u8 { lines, json, summary, json_summary };

// A hit has more than its sample, so the trace collector is given this as its listener too.
class HitPrintSink final : public Sink, public trace::HitListener {
 public:
  static Result<std::unique_ptr<HitPrintSink>> create(HitFormat format);

  void start(const RunTables& run, u64 time) override;
  void add(const Sample& /*sample*/) override {}
  void pause(bool has_results) override;
  void forget_ids(std::span<const FrameId> freed) override { names_->forget_ids(freed); }
  bool has_ended() const override { return reader_has_gone_; }
  Result<> finish(u64 time, std::vector<std::string>& notes) override;

  void on_entry(const trace::Hit& call) override;
  void on_hit(const trace::Hit& hit) override;

 private:
  HitPrintSink(HitFormat format, OutputFile out) : format_(format), out_(std::move(out)) {}

  const HitFormat format_;
  OutputFile out_;
  std::optional<NamedSamples> names_;
  std::unique_ptr<trace::HitPrinter> printer_;
  bool reader_has_gone_ = false;
};

class CallListSink final : public Sink {
 public:
  void start(const RunTables& run, u64 /*time*/) override { names_.emplace(run); }
  void add(const Sample& call) override { calls_.push_back(names_->copy(call)); }
  void forget_ids(std::span<const FrameId> freed) override { names_->forget_ids(freed); }
  bool has_ended() const override { return false; }
  Result<> finish(u64 time, std::vector<std::string>& notes) override;

 private:
  std::optional<NamedSamples> names_;
  std::vector<Sample> calls_;
};

}  // namespace rootward
