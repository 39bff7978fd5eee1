#include "collectors/aux/aux_event.h"

#include <fmt/core.h>

#include <bit>

#include "base/text.h"
#include "os/file.h"

namespace rootward {
namespace {

class TracePmu {
 public:
  explicit TracePmu(std::string folder) : folder_(std::move(folder)) {}

  std::string text(const std::string& name) const {
    const Result<std::string> content = read_file(folder_ + "/" + name);
    return content ? std::string(trim(*content)) : "";
  }

  u64 number(const std::string& name, int base = 10) const {
    return parse_unsigned(text(name), base).value_or(0);
  }

  // The bits of a term, which sysfs gives as "config:14-17". 0 if there is none of that name.
  u64 bits_of(std::string_view term) const {
    const std::string format = text("format/" + std::string(term));
    if (!format.starts_with("config:")) return 0;
    const auto ends = split(std::string_view(format).substr(7), '-');
    const u64 low = ends.empty() ? 64 : parse_unsigned(ends.front()).value_or(64);
    const u64 high = ends.empty() ? 64 : parse_unsigned(ends.back()).value_or(64);
    return low <= high && high < 64 ? (~u64{0} >> (63 - high)) & (~u64{0} << low) : 0;
  }

  bool set(u64& config, std::string_view term, u64 value) const {
    const u64 bits = bits_of(term);
    if (bits == 0 || value > bits >> std::countr_zero(bits)) return false;
    config = (config & ~bits) | value << std::countr_zero(bits);
    return true;
  }

 private:
  std::string folder_;
};

// Branches with times, which are updated every few hundred nanoseconds where the processor can.
u64 default_pt_config(const TracePmu& pmu) {
  constexpr u64 kMtcPeriod = 3;
  u64 config = 0;
  for (const char* term : {"pt", "branch", "tsc"}) pmu.set(config, term, 1);
  if (pmu.number("caps/mtc") != 0 && (pmu.number("caps/mtc_periods", 16) >> kMtcPeriod & 1) != 0) {
    pmu.set(config, "mtc", 1);
    pmu.set(config, "mtc_period", kMtcPeriod);
  }
  return config;
}

void describe_pt(const TracePmu& pmu, std::vector<u64>& info) {
  using enum perf::TraceInfo;
  constexpr u64 kPerTaskSwitchRecords = 2;
  info.resize(kPtInfoCount);
  info[kPtTscBit] = pmu.bits_of("tsc");
  info[kPtNoCompressionBit] = pmu.bits_of("noretcomp");
  info[kPtSwitchRecords] = kPerTaskSwitchRecords;
  info[kPtPerCpu] = 1;
  info[kPtMtcBit] = pmu.bits_of("mtc");
  info[kPtMtcPeriodBits] = pmu.bits_of("mtc_period");
  info[kPtCycleBit] = pmu.bits_of("cyc");
  info[kPtNominalRatio] = pmu.number("max_nonturbo_ratio");
  const std::string ratio = pmu.text("tsc_art_ratio");
  if (const auto ticks = split(ratio, ':'); ticks.size() == 2) {
    info[kPtTscTicks] = parse_unsigned(ticks[0]).value_or(0);
    info[kPtCrystalTicks] = parse_unsigned(ticks[1]).value_or(0);
  }
}

// The records that explain the trace travel with it, on the clock that its times convert to.
perf_event_attr aux_attribute(u32 type, u64 config) {
  perf_event_attr attribute{.type = type, .size = sizeof attribute, .config = config};
  attribute.sample_period = 1;
  attribute.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU;
  attribute.disabled = attribute.exclude_kernel = attribute.exclude_hv = attribute.sample_id_all = 1;
  attribute.mmap = attribute.mmap2 = attribute.comm = attribute.comm_exec = attribute.task = 1;
  attribute.context_switch = 1;
  return attribute;
}

}  // namespace

bool is_aux_event(std::string_view text) {
  text = text.substr(0, text.find_first_of("/:"));
  return text == "intel_pt" || text == "intel_bts";
}

Result<AuxEvent> parse_aux_event(const std::string& text, const std::string& devices) {
  const std::string name = text.substr(0, text.find_first_of("/:"));
  const std::size_t last_slash = text.rfind('/');
  const std::string sides = text.substr(last_slash + 1);
  if (last_slash == text.npos || last_slash == name.size() || (!sides.empty() && sides != "u"))
    return usage_error("'" + text + "' is not a trace of user space", "Write it as " + name + "//u.");
  const TracePmu pmu(devices + "/" + name);
  const auto type = static_cast<u32>(pmu.number("type"));
  const perf::TraceKind kind = name == "intel_pt" ? perf::kIntelPt : perf::kIntelBts;
  if (type == 0)
    return Error{"this machine has no " + name + ": it needs an Intel processor" +
                     (kind == perf::kIntelBts ? " without page-table isolation" : "") +
                     ", and few guests get it",
                 "Trace calls in software: rootward calls -f GLOB -- COMMAND"};

  u64 config = kind == perf::kIntelPt ? default_pt_config(pmu) : 0;
  for (const std::string_view term :
       split(std::string_view(text).substr(name.size() + 1, last_slash - name.size() - 1), ',')) {
    const std::size_t equals = term.find('=');
    const auto value = equals == term.npos ? 1 : parse_unsigned(term.substr(equals + 1));
    if (!value || !pmu.set(config, term.substr(0, equals), *value))
      return usage_error(name + " does not take '" + std::string(term) + "'",
                         fmt::format("Its terms are in {}/{}/format.", devices, name));
  }
  AuxEvent event{text, kind, aux_attribute(type, config), std::vector<u64>(perf::kBtsSnapshots + 1)};
  event.info[perf::kPmuType] = type;
  if (kind == perf::kIntelPt) describe_pt(pmu, event.info);
  return event;
}

}  // namespace rootward
