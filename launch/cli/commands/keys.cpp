#include <fmt/format.h>

#include "analysis/report_options.h"
#include "launch/cli/command.h"
#include "launch/slurm/cluster.h"
#include "trainer/run/run_spec.h"

namespace posweep {
namespace {

void print_section(const std::string& title, const std::vector<OptionInfo>& keys) {
  fmt::print("\n## {}\n\n", title);
  for (const OptionInfo& key : keys) {
    fmt::print("- `{}{}{}` {}\n", key.key, key.default_value.empty() ? "" : ": ", key.default_value,
               key.help);
  }
}

int list_keys(const Invocation& /*given*/) {
  fmt::print(
      "# Keys and defaults\n\n"
      "`posweep keys` prints this page. Each key has its baseline value, and a new folder\n"
      "[improves on some](sweep-file.md#defaults-that-improve).\n");
  const auto sections = run_option_help();
  for (const char* name : {"model", "train", "eval", "checkpoint", "parallel"}) {
    print_section(name, sections.at(name));
  }
  print_section("report", report_option_keys());
  print_section("The cluster file", cluster_keys());
  return kExitDone;
}

}  // namespace

Command keys_command() {
  return {
      .name = "keys",
      .summary = "List the keys of a sweep file's sections and of a cluster file, with defaults",
      .run = list_keys};
}

}  // namespace posweep
