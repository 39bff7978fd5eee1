// The --debuginfod option, which commands that record and commands that read share.
#pragma once

#include "cli/command.h"

namespace rootward {

void declare_debuginfod(Arguments& arguments);

// After the command line is parsed: allows downloads, with progress on standard error, if it was given.
Result<> allow_downloads_if_asked();

}  // namespace rootward
