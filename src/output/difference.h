// The table and the JSON of `rootward diff`.
#pragma once

#include "output/report.h"

namespace rootward {

// Both subjects have the same weight. With `shares`, each side is scaled to 100%.
void write_difference(const ReportSubject& before, const Report& after, bool shares);

}  // namespace rootward
