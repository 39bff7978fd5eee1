// Messages on standard error. Whatever they quote is made printable.
#pragma once

#include "base/result.h"
#include "model/stack_quality.h"

namespace rootward {

void print_error(const Error& error);

// "rootward: TEXT".
void print_message(std::string_view text);

void print_notes(const Profile& profile);

// Samples, loss, the share of whole stacks and the deepest.
std::string summary_line(const Profile& profile, const StackQuality& quality);

// Samples, loss, the share of whole stacks, why the rest stopped, the deepest stack, and the notes.
void print_summary(const Profile& profile, const StackQuality& quality);

}  // namespace rootward
