#include <fmt/format.h>

#include "launch/cli/command.h"

namespace posweep {
namespace {

void describe(const EncodingType& type, const EncodingTable& encodings) {
  fmt::print("{}: {}\n", type.name, type.summary);
  for (const OptionInfo& option : encodings.options_of(type)) {
    const std::string setting =
        option.fallback.empty() ? option.key : option.key + ": " + option.fallback;
    fmt::print("    {:<26}  {}\n", setting, option.help);
  }
}

int list_encodings(const Invocation& given) {
  if (given.has("NAME")) {
    describe(given.encodings.find(Config::text(given.text("NAME"))), given.encodings);
    return kExitDone;
  }
  for (const EncodingType& type : given.encodings.types()) {
    describe(type, given.encodings);
  }
  fmt::print("\nFor your own, in PyTorch, see `posweep encodings python`.\n");
  return kExitDone;
}

}  // namespace

Command encodings_command() {
  return {.name = "encodings",
          .summary = "List the encodings, with their options and defaults",
          .arguments = {{.name = "NAME", .help = "Only this encoding"}},
          .run = list_encodings};
}

}  // namespace posweep
