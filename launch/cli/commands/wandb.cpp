#include <fmt/format.h>

#include "launch/cli/command.h"
#include "launch/folder/sweep_folder.h"
#include "launch/folder/tables.h"
#include "support/process.h"
#include "support/python.h"

namespace posweep {
namespace {

int send(const Invocation& given) {
  const SweepFolder folder(given.text("DIR"));
  if (!folder.exists() || !std::filesystem::exists(folder.path() / "results.csv")) {
    throw InputError({folder.path().string()}, "no sweep has started here");
  }
  refresh_tables(folder, folder.path());
  ChildProcess python(python_module("send_to_wandb",
                                    {folder.path(), given.text("--project"), given.text("--entity"),
                                     given.has("--offline") ? "offline" : ""}));
  fmt::print("{}", python.read_all());
  if (const std::string failure = python.failure(); !failure.empty()) {
    throw std::runtime_error("sending to wandb failed: " + failure);
  }
  return kExitDone;
}

}  // namespace

Command wandb_command() {
  return {.name = "wandb",
          .summary = "Send the finished runs' curves and settings to Weights & Biases",
          .arguments = {{.name = "DIR", .help = "A sweep's folder", .required = true},
                        {"--project", "NAME", "By default the sweep's name"},
                        {"--entity", "NAME", "The user or team"},
                        {"--offline", "", "Only write DIR/wandb, for `wandb sync` to send later"}},
          .run = send};
}

}  // namespace posweep
