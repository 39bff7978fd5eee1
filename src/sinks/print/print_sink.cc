#include "sinks/print/print_sink.h"

#include <poll.h>
#include <unistd.h>

#include "output/call_listing.h"

namespace rootward {

Result<std::unique_ptr<HitPrintSink>> HitPrintSink::create(HitFormat format) {
  RW_ASSIGN(OutputFile out, OutputFile::create("-"));
  return std::unique_ptr<HitPrintSink>(new HitPrintSink(format, std::move(out)));
}

void HitPrintSink::start(const RunTables& run, u64 /*time*/) {
  names_.emplace(run);
  printer_ = format_ == HitFormat::lines ? trace::make_line_printer(*names_, out_)
             : format_ == HitFormat::json
                 ? trace::make_json_printer(*names_, out_)
                 : trace::make_summary_printer(out_, format_ == HitFormat::json_summary);
}

void HitPrintSink::on_entry(const trace::Hit& call) {
  if (!reader_has_gone_) printer_->on_entry(call);
}

void HitPrintSink::on_hit(const trace::Hit& hit) {
  if (!reader_has_gone_) printer_->on_hit(hit);
}

void HitPrintSink::pause(bool /*has_results*/) {
  printer_->on_pause();
  out_.flush();
  pollfd output{STDOUT_FILENO};
  reader_has_gone_ = ::poll(&output, 1, 0) > 0;
}

Result<> HitPrintSink::finish(u64 /*time*/, std::vector<std::string>& notes) {
  names_->take_notes(notes);
  if (reader_has_gone_) return {};
  printer_->on_finish();
  pause(true);
  return reader_has_gone_ ? Result<>{} : out_.commit();
}

Result<> CallListSink::finish(u64 /*time*/, std::vector<std::string>& /*notes*/) {
  if (calls_.empty()) return {};
  RW_ASSIGN(OutputFile out, OutputFile::create("-"));
  write_call_listing(names_->profile(), calls_, out);
  return out.commit();
}

}  // namespace rootward
