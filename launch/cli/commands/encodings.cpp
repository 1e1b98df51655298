#include <fmt/format.h>

#include "encodings/read.h"
#include "launch/cli/command.h"
#include "launch/sweep/defaults.h"

namespace posweep {
namespace {

void print_options(const EncodingType& type) {
  fmt::print("{}: {}\n", type.name, type.summary);
  const Config entry = Config::map({{"type", Config::text(type.name)}});
  const Config improved = with_encoding_defaults(entry, current_defaults(false), 0);
  for (OptionInfo option : keys_of_encoding(entry, {})) {
    if (const Config* value = improved.find(option.key); value != nullptr && value->is_scalar()) {
      option.default_value = value->scalar();
    }
    const std::string setting =
        option.default_value.empty() ? option.key : option.key + ": " + option.default_value;
    fmt::print("    {:<26}  {}{}\n", setting, option.help,
               option.range.grid.main ? " (its main setting)" : "");
  }
}

int list_encodings(const Invocation& given) {
  if (given.has("NAME")) {
    print_options(find_encoding(Config::text(given.text("NAME"))));
    return kExitDone;
  }
  for (const EncodingType& type : encoding_types()) {
    print_options(type);
  }
  fmt::print(
      "\nAny of them takes long_window_scale, which sharpens scores on longer windows.\n"
      "For your own, in PyTorch, see `posweep encodings python`.\n");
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
