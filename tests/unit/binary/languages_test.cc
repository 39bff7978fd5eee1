#include <gtest/gtest.h>

#include "binary/demangle.h"

namespace rootward {
namespace {

TEST(DemangleD, KeepsTemplateArgumentsAndSetsParametersApart) {
  const std::pair<const char*, const char*> names[] = {
      {"_D5ocean5Basin3mixMxFiZi", "ocean.Basin.mix"},
      {"_D3std5range10primitives__T5frontThZQjFNaNbNcNdNiNfNkMANghZNgh",
       "std.range.primitives.front!(ubyte).front"},
      {"_DTi16_D5ocean5Basin3mixMxFiZi", "thunk to ocean.Basin.mix"},
      {"_D3", "_D3"},
  };
  for (const auto& [symbol, name] : names) EXPECT_EQ(demangle(symbol), name);
  EXPECT_EQ(parameters_of(names[0].first), "(int) const");
}

TEST(DemangleD, ASymbolThatWouldTakeYearsGetsAnOutline) {
  // Each parameter is a table from the one before to the one before.
  std::string doubling = "_D3std__T4sortTiZQiFHiiHQeQg";
  for (int level = 0; level < 60; ++level) doubling += "HQgQi";
  EXPECT_EQ(demangle(doubling + "Zv"), "std.sort!(...)");
  std::string guesses = "_D1a";
  for (int level = 0; level < 60; ++level) guesses += "FS1a";
  EXPECT_EQ(demangle(guesses), guesses);
}

TEST(DemangleAda, RefusesWhatWouldOverrunLibibertysBuffer) {
  EXPECT_EQ(demangle_ada("ada__text_io__put_line"), "ada.text_io.put_line");
  EXPECT_EQ(demangle_ada("aSO__aSO__aSO__aSO__aSO__aSO"), std::nullopt);
}

}  // namespace
}  // namespace rootward
