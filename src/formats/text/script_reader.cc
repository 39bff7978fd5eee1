#include "formats/text/script_reader.h"

#include <algorithm>
#include <array>

#include "formats/foreign_frames.h"
#include "formats/text/script_stacks.h"
#include "formats/text/skipped_lines.h"
#include "os/line_reader.h"

namespace rootward::text {
namespace {

constexpr std::size_t kScriptPreview = 1 << 18;
constexpr std::size_t kMostScriptEvents = 4096;

// Whether the text at `position` is in the name of a sample's thread, which may be anything.
bool is_in_comm(std::string_view line, std::size_t position) {
  const ScriptHeader header = parse_script_header(line);
  return header.rank == ScriptHeader::with_time && !header.comm.empty() &&
         header.comm.size() <= kLongestComm && line.begin() + position < header.comm.end();
}

bool has_outside_comm(std::string_view line, std::string_view text, std::size_t within) {
  const std::string_view start = line.substr(0, within);
  return start.find(text) != start.npos && !is_in_comm(line, start.rfind(text));
}

bool is_comment(std::string_view line) {
  return line == "#" || (line.starts_with("# ") && !is_in_comm(line, 0));
}

bool is_side_record(std::string_view line) { return has_outside_comm(line, "PERF_RECORD_", 128); }

bool is_decoder_error(std::string_view line) { return has_outside_comm(line, "trace error", 40); }

bool looks_like_frame(std::string_view line) {
  const auto frame = parse_script_frame(line);
  return frame && (line.starts_with('\t') || !frame->module.empty());
}

// What the start of a text says about its layout.
struct ScriptSurvey {
  ScriptHeader::Rank rank = ScriptHeader::bare;  // That of its sample headers.
  bool has_chains = false;
  bool lacks_thread_ids = false;  // So a number after a comm is a part of it.
  bool has_perf_header = false;
  u64 known_lines = 0;
  u64 other_lines = 0;
};

// Whether a line with no frames after it has more to show for being a sample than its words.
bool is_sample_line(std::string_view line, const ScriptHeader& header) {
  if (!frame_in_tail(header.tail).empty() || is_script_trailer(line)) return true;
  const bool is_padded = line.starts_with(' ') && line.size() > kLongestComm && line[kLongestComm] == ' ';
  if (header.rank == ScriptHeader::bare) return is_padded && header.comm.size() <= kLongestComm;
  return is_padded || header.tid >= 0 ||
         (header.rank == ScriptHeader::with_time && trim(header.tail).empty());
}

ScriptSurvey survey_script(std::string_view start) {
  ScriptSurvey survey;
  std::array<u64, 3> votes{};
  ScriptHeader::Rank previous = ScriptHeader::bare;
  bool in_chain = false;
  bool has_sure_thread_id = false;
  while (!start.empty()) {
    const std::string_view line = take_line(start);
    survey.has_perf_header = survey.has_perf_header || line.starts_with("# captured on");
    if (trim(line).empty() || is_comment(line)) {
      in_chain = false;
      previous = ScriptHeader::bare;
      continue;
    }
    const ScriptHeader header = line.starts_with('\t') ? ScriptHeader{} : parse_script_header(line);
    const bool follows_header = previous != ScriptHeader::bare && header.rank != ScriptHeader::with_time;
    if (looks_like_frame(line) && (line.starts_with('\t') || in_chain || follows_header)) {
      if (!std::exchange(in_chain, true)) votes[previous] += previous == ScriptHeader::bare ? 1 : 2;
      survey.has_chains = true;
    } else if (is_side_record(line) || is_decoder_error(line) || parse_script_source(line) ||
               line.starts_with('|')) {
      if (survey.known_lines == 0 && !is_side_record(line)) continue;
    } else if (in_chain && is_script_trailer(line)) {
      in_chain = false;
    } else {
      in_chain = in_chain && header.rank == ScriptHeader::bare;
      previous = header.rank;
      has_sure_thread_id |= header.tid >= 0 && header.comm_with_number.empty();
      survey.lacks_thread_ids |=
          header.number_lacks_padding || (header.rank == ScriptHeader::with_time && header.tid < 0);
      if (!is_sample_line(line, header)) {
        ++survey.other_lines;
        continue;
      }
      votes[header.rank] += header.rank == ScriptHeader::bare ? 1 : 2;
    }
    ++survey.known_lines;
  }
  survey.lacks_thread_ids &= !has_sure_thread_id;
  survey.rank = static_cast<ScriptHeader::Rank>(std::max_element(votes.begin(), votes.end()) - votes.begin());
  return survey;
}

Event event_named(std::string_view name, bool has_period) {
  const std::string_view subsystem = name.substr(0, name.find(':'));
  const std::string_view rest = name.substr(std::min(subsystem.size() + 1, name.size()));
  if (is_off_cpu_event(subsystem) && has_period)
    return {std::string(name), EventKind::off_cpu, Unit::nanoseconds};
  const bool is_clock = subsystem.starts_with("cpu-clock") || subsystem.starts_with("task-clock");
  const bool is_tracepoint = rest.find_first_not_of("ukhpPGHIRSDWeb") != rest.npos;
  return {std::string(name), is_tracepoint ? EventKind::traced : EventKind::sampled,
          is_clock && has_period ? Unit::nanoseconds : Unit::count};
}

// The value of `Enum`, up to `last`, that has this name.
template <class Enum>
std::optional<Enum> enum_named(std::string_view name, Enum last) {
  for (u8 value = 0; value <= static_cast<u8>(last); ++value)
    if (name_of(static_cast<Enum>(value)) == name) return static_cast<Enum>(value);
  return std::nullopt;
}

class ScriptReader {
 public:
  ScriptReader(const ScriptSurvey& survey, const InputStream& input, Profile& profile, SampleSink& sink)
      : survey_(survey), profile_(profile), sink_(sink), stacks_(input, profile) {}

  // False if the line is not understood.
  bool read_line(std::string_view line) {
    if (line.starts_with('\t') && read_frame(line)) return true;
    if (trim(line).empty()) return end_sample();
    if (line.starts_with('\t')) return false;
    if (is_comment(line)) return read_comment(line);
    if (state_ != between && read_within_sample(line)) return true;
    if (is_side_record(line)) return read_side_record(line);
    if (is_decoder_error(line)) {
      ++profile_.counters["decode_errors"];
      return true;
    }
    return read_header(line);
  }

  void read_expected_frames(LineReader& lines) {
    if (state_ == in_chain && has_tabs_) stacks_.add_expected_frames(lines);
  }

  // For a last line without a newline. Gives whether it was complete.
  bool read_last_line(std::string_view line) {
    const bool is_frame = line.starts_with('\t') || (state_ == in_chain && !has_tabs_);
    const bool is_cut = is_frame ? stacks_.is_cut_short(line)
                                 : survey_.has_chains && state_ == between && !is_comment(line) &&
                                       frame_in_tail(parse_script_header(line).tail).empty();
    return !is_cut && read_line(line);
  }

  // The text stops in the middle of this sample.
  void end_cut_sample() {
    if (state_ == between) return;
    stacks_.finish(sample_);
    if (sample_.end == StackEnd::unverified) sample_.end = StackEnd::source;
    sink_.add(sample_);
    state_ = between;
  }

  bool end_sample() {
    if (state_ == between) return true;
    if (state_ == after_header) take_frame_of_header();
    stacks_.finish(sample_);
    sink_.add(sample_);
    state_ = between;
    return true;
  }

  void note_what_was_left_out() {
    if (!left_out_.empty()) profile_.note("Not read from the text: " + join_with_and(left_out_) + ".");
  }

 private:
  enum State : u8 { between, after_header, on_one_line, in_chain };

  static constexpr std::string_view kTrailerFields = "the registers, branches or instructions of samples";

  bool leave_out(std::string_view what) {
    if (std::find(left_out_.begin(), left_out_.end(), what) == left_out_.end()) left_out_.push_back(what);
    return true;
  }

  bool read_frame(std::string_view line) {
    if (state_ == between || state_ == on_one_line) {
      // With none of the header's fields chosen, frames follow a blank line.
      if (survey_.rank != ScriptHeader::bare || !parse_script_frame(line)) return false;
      start_sample({});
    }
    if (!stacks_.add_frame(line)) return false;
    state_ = in_chain;
    has_tabs_ = line.starts_with('\t');
    return true;
  }

  bool read_within_sample(std::string_view line) {
    if (line.starts_with('|')) return leave_out("source code");
    if (state_ == after_header && parse_script_source(line)) {
      take_frame_of_header();
      return stacks_.empty() || stacks_.add_source(line);
    }
    if (stacks_.add_source(line)) return true;
    if (survey_.has_chains && is_script_trailer(line)) return leave_out(kTrailerFields) && end_sample();
    if (state_ == in_chain && has_tabs_) return false;
    const auto frame = survey_.has_chains && state_ != on_one_line ? parse_script_frame(line) : std::nullopt;
    if (!frame) return false;
    // A comm or a thread id may be a hexadecimal number too.
    const ScriptHeader::Rank rank = parse_script_header(line).rank;
    if (rank == ScriptHeader::with_time || (rank >= survey_.rank && frame->module.empty())) return false;
    return read_frame(line);
  }

  void take_frame_of_header() {
    if (const std::string_view frame = frame_in_tail(tail_); !frame.empty()) stacks_.add_frame(frame);
    state_ = on_one_line;
  }

  bool read_header(std::string_view line) {
    // Only a physical address ends a chain this way.
    if (state_ == in_chain && parse_unsigned(trim(line), 16) && line.size() == 16) return end_sample();
    if (survey_.rank == ScriptHeader::bare && is_script_trailer(line))
      return leave_out(kTrailerFields) && start_sample({});
    ScriptHeader header = parse_script_header(line);
    // perf's warnings land anywhere, and must not split the stack that they land in.
    if (header.rank < survey_.rank && (state_ == in_chain || header.tid < 0 || header.event.empty()))
      return false;
    if (header.rank != ScriptHeader::with_time && header.comm.size() > kLongestComm && header.tid < 0)
      return false;
    if (survey_.lacks_thread_ids && !header.comm_with_number.empty()) {
      header.comm = header.comm_with_number;
      header.tid = -1;
    }
    return start_sample(header);
  }

  bool start_sample(const ScriptHeader& header) {
    end_sample();
    const std::string_view name =
        header.event.empty() ? "samples" : header.event.substr(0, limits::kLongestLabel);
    sample_ = {.time = header.time,
               .value = static_cast<i64>(header.period.value_or(1)),
               .cpu = header.cpu,
               .event = sample_.event};
    if (profile_.events.empty() || profile_.events[sample_.event].name != name) {
      if (profile_.events.size() == kMostScriptEvents) return false;
      sample_.event = profile_.intern_event(event_named(name, header.period.has_value()));
    }
    // perf's own name for a thread whose comm it does not know.
    sample_.thread = header.comm.empty() && header.tid >= 0
                         ? profile_.threads.intern(header.pid, header.tid, ":" + std::to_string(header.tid))
                         : profile_.threads.intern(header.pid, header.tid, header.comm);
    if (profile_.events[sample_.event].kind == EventKind::traced && header.tail.find('=') != header.tail.npos)
      leave_out("the fields of tracepoints");
    if (has_script_trailer(header.tail)) leave_out(kTrailerFields);
    tail_ = header.tail;
    state_ = after_header;
    return true;
  }

  bool declare_event(std::string_view words) {
    const EventKind kind = enum_named(take_word(words), EventKind::calls).value_or(EventKind::traced);
    const Unit unit = enum_named(take_word(words), Unit::bytes).value_or(Unit::count);
    const std::string_view name = trim(words).substr(0, limits::kLongestLabel);
    if (name.empty() || profile_.events.size() == kMostScriptEvents) return false;
    profile_.intern_event(event_without_durations(std::string(name), kind, unit));
    return true;
  }

  bool read_comment(std::string_view line) {
    if (line.starts_with(kEventComment)) return declare_event(line.substr(kEventComment.size()));
    constexpr std::pair<std::string_view, const char*> kProperties[] = {{"# hostname", "host"},
                                                                        {"# os release", "kernel"},
                                                                        {"# arch", "arch"},
                                                                        {"# cmdline", "command"},
                                                                        {"# captured on", "started"}};
    const std::size_t colon = line.find(':');
    for (const auto& [key, property] : kProperties)
      if (colon != line.npos && trim(line.substr(0, colon)) == key)
        profile_.properties[property] = trim(line.substr(colon + 1));
    return true;
  }

  bool read_side_record(std::string_view line) {
    constexpr std::string_view kLost = "PERF_RECORD_LOST lost ";
    if (const std::size_t at = line.find(kLost); at != line.npos)
      profile_.lost += parse_unsigned(trim(line.substr(at + kLost.size()))).value_or(0);
    return end_sample();
  }

  ScriptSurvey survey_;
  Profile& profile_;
  SampleSink& sink_;
  ScriptStacks stacks_;
  State state_ = between;
  bool has_tabs_ = false;
  Sample sample_;
  std::string tail_;
  std::vector<std::string_view> left_out_;
};

}  // namespace
}  // namespace rootward::text

namespace rootward {

bool is_script(std::string_view start) {
  const text::ScriptSurvey survey = text::survey_script(start);
  return survey.has_perf_header || (survey.known_lines > 0 && survey.known_lines >= survey.other_lines);
}

Result<> read_script(InputStream& input, Profile& profile, SampleSink& sink) {
  profile.properties["format"] = "perf script text";
  text::ScriptReader reader(text::survey_script(as_text(input.peek(text::kScriptPreview))), input, profile,
                            sink);
  text::SkippedLines skipped;
  LineReader lines(input);
  bool is_cut = false;
  for (std::string_view line; lines.next(line);) {
    if (!lines.terminated())
      is_cut = !reader.read_last_line(line);
    else if (!reader.read_line(line))
      skipped.add(lines.number(), line);
    reader.read_expected_frames(lines);
  }
  if (is_cut) profile.note("The text is cut off in line " + with_commas(lines.number()) + ".");
  if (is_cut || input.failure()) reader.end_cut_sample();
  reader.end_sample();
  reader.note_what_was_left_out();
  skipped.report(profile, "a sample or a frame");
  return {};
}

}  // namespace rootward
