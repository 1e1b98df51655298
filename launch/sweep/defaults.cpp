#include "launch/sweep/defaults.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/text.h"
#include "support/yaml.h"

namespace posweep {
namespace {

constexpr const char* kLayer = R"(
datasets: {held_out_copies: drop, end_of_text: declared}
)";

}  // namespace

Config current_defaults(bool on_gpus_with_bf16) {
  Config layer = parse_yaml(kLayer, "posweep's defaults");
  if (on_gpus_with_bf16) {
    // A GPU's float32 products miss its tensor cores, and are several times slower.
    layer.set("train", Config::map({{"precision", Config::text("bf16")}}));
  }
  return layer;
}

std::optional<std::string> newer_defaults_notice(const Sweep& sweep, const Config& current) {
  std::vector<std::string> newer;
  for (const Config::Entry& section : current.entries()) {
    if (section.key == "datasets") {
      continue;
    }
    for (const Config::Entry& setting : section.value.entries()) {
      // A cell's settings have what the user gave and the folder's layer, but no baseline value.
      if (std::ranges::any_of(sweep.cells, [&](const SweepCell& cell) {
            return cell.settings.at(section.key).find(setting.key) == nullptr;
          })) {
        newer.push_back(fmt::format("{}.{}: {}", section.key, setting.key, setting.value.scalar()));
      }
    }
  }
  if (newer.empty()) {
    return std::nullopt;
  }
  return fmt::format(
      "this folder keeps the defaults that it began with. A new one would have {}; to take that, "
      "give another --out, or set it and train the runs anew",
      join(newer, ", "));
}

}  // namespace posweep
