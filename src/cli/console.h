// Messages on standard error. Whatever they quote is made printable.
#pragma once

#include "base/result.h"
#include "model/stack_quality.h"

namespace rootward {

void print_error(const Error& error);

// "rootward: TEXT".
void print_message(std::string_view text);

// "wrote PATH (SIZE)", unless the path is empty or standard output.
void print_written(const std::string& path, u64 size);

void print_notes(const Profile& profile);

// Samples, loss, the share of whole stacks and the deepest.
std::string summary_line(const Profile& profile, const StackQuality& quality);

// Samples, loss, the share of whole stacks, why the rest stopped, the deepest stack, and the notes.
void print_summary(const Profile& profile, const StackQuality& quality);

}  // namespace rootward
