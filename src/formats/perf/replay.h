// Turns a perf.data file's records into events, and its header into a profile's facts.
#pragma once

#include "formats/perf/embedded_symbols.h"
#include "formats/perf/reader.h"

namespace rootward::perf {

struct ReplayTargets {
  Profile& profile;  // Gets the events, properties, counters and notes.
  EventSink& sink;
  EmbeddedSymbols& symbols;
  Observer* observer = nullptr;
};

void replay(Reader& reader, const ReplayTargets& targets, const Reader::Progress& on_progress = {});

}  // namespace rootward::perf
