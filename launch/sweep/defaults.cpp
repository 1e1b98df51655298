#include "launch/sweep/defaults.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "launch/sweep/overrides.h"
#include "support/text.h"
#include "support/yaml.h"

namespace posweep {
namespace {

constexpr const char* kLayer = R"(
datasets: {held_out_copies: drop, end_of_text: declared}
eval: {stride: auto}
tuning: {untuned: {scale: 1}, untuned_beside_scaled_tokens: {scale: 0.25}}
encodings:
  rope: {original_length: parent}
  stick-breaking: {remainder: true, head_norm: true}
  path: {by_key_head: true}
  dape: {bias: {type: kerple, shared: false}}
)";

const Config& child(const Config& map, std::string_view key) {
  static const Config absent;
  return map.find(key) == nullptr ? absent : map.at(key);
}

std::string type_of(const Config& entry) {
  return lowercase(child(encoding_as_map(entry), "type").scalar());
}

bool scales_in_training(const Config& rope) {
  Options options(rope, "rope");
  return lowercase(options.text("scaling", "none", "")) != "none" &&
         !options.flag("eval_only", false, "");
}

/// Adds "KEY: VALUE" for each setting of `wanted` that `settings` lack.
void add_missing(const std::string& prefix, const Config& wanted, const Config& settings,
                 std::set<std::string>& missing) {
  for (const auto& [key, value] : wanted.entries()) {
    if (value.is_map() || value.is_null()) {
      add_missing(prefix + key + ".", value, child(settings, key), missing);
    } else if (value.is_list()) {
      for (std::size_t i = 0; i < value.items().size(); ++i) {
        add_missing(prefix + key + ".", value.items()[i], settings.at(key).items().at(i), missing);
      }
    } else if (settings.find(key) == nullptr && key != "type") {
      missing.insert(fmt::format("{}{}: {}", prefix, key, value.scalar()));
    }
  }
}

}  // namespace

Config current_defaults(bool on_gpus_with_bf16) {
  Config layer = parse_yaml(kLayer, "posweep's defaults");
  if (on_gpus_with_bf16) {
    // A GPU's float32 products miss its tensor cores, and are several times slower.
    layer.set("train", Config::map({{"precision", Config::text("bf16")}}));
  }
  return layer;
}

bool has_tuning_defaults(const Config& layer) { return layer.find("tuning") != nullptr; }

Config encoding_as_map(const Config& entry) {
  return entry.is_scalar() ? Config::map({{"type", entry}}).located(entry.where()) : entry;
}

Config with_encoding_defaults(Config entry, const Config& layer, std::int64_t parent_length) {
  if (const Config& parts = child(entry, "parts"); parts.is_list() && type_of(entry) == "hybrid") {
    std::vector<Config> items = parts.items();
    for (Config& item : items) {
      item = with_encoding_defaults(item, layer, parent_length);
    }
    entry.set("parts", Config::list(items).located(parts.where()));
  }
  const Config defaults =
      relocated(child(child(layer, "encodings"), type_of(entry)), entry.where());
  for (const auto& [key, value] : defaults.entries()) {
    entry = encoding_as_map(entry);
    const Config given = child(entry, key);
    if (value.scalar() == "parent") {
      if (given.is_null() && parent_length > 0 && scales_in_training(entry)) {
        entry.set(key, Config::integer(parent_length));
      }
    } else if (given.is_null()) {
      entry.set(key, value);
    } else if (value.is_map() && type_of(given) == type_of(value)) {
      entry.set(key, value.merged_with(encoding_as_map(given)));
    }
  }
  return entry;
}

std::optional<std::string> newer_defaults_notice(const Sweep& sweep, const Config& current) {
  std::set<std::string> newer;
  // A cell's settings have what the user gave and the folder's layer, but no baseline value.
  for (const SweepCell& cell : sweep.cells) {
    const Config& encoding = cell.settings.at("encoding");
    Config wanted =
        Config::map({{"train", child(current, "train")},
                     {"encoding", with_encoding_defaults(encoding, current, cell.parent_length)}});
    if (std::ranges::any_of(cell.spec.eval.lengths,
                            [&](auto n) { return n > cell.spec.seq_len; })) {
      wanted.set("eval", current.at("eval"));
    }
    add_missing("", wanted, cell.settings, newer);
    if (!has_tuning_defaults(sweep.source.defaults) && cell.rate.is_null()) {
      newer.insert("train.lr: auto");
    }
  }
  const auto keeps_copies = [](const auto& dataset) {
    const Config entry = dataset->resolved();
    return entry.find("files") != nullptr && entry.find("held_out_copies") == nullptr;
  };
  if (std::ranges::any_of(sweep.datasets, keeps_copies)) {
    newer.insert("held_out_copies: drop");
  }
  if (newer.empty()) {
    return std::nullopt;
  }
  return fmt::format(
      "this folder keeps the defaults that it began with. A new one would have {}; to take that, "
      "give another --out, or set it in the sweep file",
      join({newer.begin(), newer.end()}, ", "));
}

}  // namespace posweep
