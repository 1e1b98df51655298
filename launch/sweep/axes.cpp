#include "launch/sweep/axes.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "launch/sweep/overrides.h"
#include "support/options.h"
#include "support/text.h"
#include "support/yaml.h"
#include "trainer/run/run_spec.h"

namespace posweep {
namespace {

constexpr std::size_t kLongestName = 200;

void check_name(const AxisEntry& entry) {
  const bool control =
      std::ranges::any_of(entry.name, [](char c) { return static_cast<unsigned char>(c) < 0x20; });
  if (entry.name.empty() || entry.name.size() > kLongestName || control) {
    throw InputError(entry.where, fmt::format("a name must be one line of 1 to {} bytes, but is {}",
                                              kLongestName, quote(entry.name)));
  }
}

/// Takes `key` out of a map.
std::optional<Config> extract(Config& map, std::string_view key) {
  const Config* found = map.find(key);
  std::optional<Config> value = found == nullptr ? std::nullopt : std::optional(*found);
  map.erase(key);
  return value;
}

std::size_t find_earlier(const Config& name, const std::vector<AxisEntry>& entries,
                         const AxisReader& reader, const char* key) {
  const std::string wanted =
      reader.axis == Axis::seq_len ? std::to_string(name.as_integer(key)) : name.as_text(key);
  const auto found = std::ranges::find(
      entries, lowercase(wanted), [](const AxisEntry& entry) { return lowercase(entry.name); });
  if (found == entries.end()) {
    throw InputError(name.where(), fmt::format("{} is {}, which must come earlier in {}", key,
                                               quote(wanted), reader.key()));
  }
  return found - entries.begin();
}

const std::vector<OptionInfo>& model_keys() {
  static const std::vector<OptionInfo> keys = run_option_help().at("model");
  return keys;
}

std::string dimension(const Config& model, const std::string& key) {
  const Config* given = model.find(key);
  return given == nullptr ? std::ranges::find(model_keys(), key, &OptionInfo::key)->default_value
                          : std::to_string(given->as_integer("model." + key));
}

/// Gives `entry` the settings of `base` at twice the width. Depth and the width of a head stay.
void widen(const AxisEntry& base, const AxisContext& context, AxisEntry& entry) {
  const Config all = overlay(overlay(base.preset, context.top), base.overrides);
  const Config model = all.find("model") == nullptr ? Config::map() : all.at("model");
  Config doubled = Config::map();
  for (const std::string key : {"layers", "width", "heads", "kv_heads", "ffn_width"}) {
    const bool follows_the_others = key == "kv_heads" || key == "ffn_width";
    if (!follows_the_others || model.find(key) != nullptr) {
      doubled.set(key,
                  Config::integer(std::stoll(dimension(model, key)) * (key == "layers" ? 1 : 2)));
    }
  }
  if (base.pretrained) {
    throw InputError(entry.where, "a pretrained model cannot be widened; name a larger one");
  }
  entry.preset = base.preset;
  entry.overrides =
      overlay(overlay(base.overrides, relocated(Config::map({{"model", doubled}}), entry.where)),
              entry.overrides);
}

std::vector<AxisEntry> read_axis(const Config& axis, const AxisReader& reader,
                                 const AxisContext& context) {
  const std::string name = reader.key();
  std::vector<AxisEntry> entries;
  std::map<std::string, Location> seen;
  for (Config& given : filled_list(axis, name)) {
    AxisEntry entry{.where = given.where()};
    entry.overrides = extract_overrides(given);
    if (const auto parent = extract(given, "continues")) {
      if (reader.axis && reader.axis != Axis::seq_len) {
        throw InputError(parent->where(),
                         "only an entry of encodings or seq_lens can continue another");
      }
      entry.continues = find_earlier(*parent, entries, reader, "continues");
    }
    if (const auto base = reader.axis == Axis::size ? extract(given, "widens") : std::nullopt) {
      widen(entries[find_earlier(*base, entries, reader, "widens")], context, entry);
    }
    reader.read(given, context, entry);
    entry.name = std::string(trim(entry.name));
    check_name(entry);
    if (const auto [first, fresh] = seen.emplace(lowercase(entry.name), entry.where); !fresh) {
      throw InputError(
          entry.where,
          fmt::format("{} has {} twice (first at {}); remove one{}", name, quote(entry.name),
                      first->second.text(),
                      reader.axis == Axis::seq_len ? "" : ", or give it a name of its own"));
    }
    entries.push_back(std::move(entry));
  }
  return entries;
}

/// Declares the keys that were taken out before, so that a misspelling of one is recognised.
void declare_overrides(Options& options) {
  for (const char* section : kSections) {
    options.take(section, "");
  }
  options.take("seeds", "");
  options.take("continues", "");
}

Config preset_called(const Config& name) {
  const std::string text = name.as_text("a size");
  const auto preset = find_preset(text);
  if (!preset) {
    throw InputError(name.where(), fmt::format("unknown size {}; {} (a shape of your own is "
                                               "{{name: mine, layers: 4, width: 128, heads: 4}})",
                                               quote(text), suggest(text, preset_names())));
  }
  return relocated(*preset, name.where());
}

/// The model's keys may stand in a size's entry itself, as well as in its `model`.
void move_shape_to_model(const Config& shape, AxisEntry& entry) {
  Options options(shape, "a size");
  for (const OptionInfo& key : model_keys()) {
    options.take(key.key, "");
  }
  for (const char* key : {"name", "preset", "widens", "only", "from"}) {
    options.take(key, "");
  }
  declare_overrides(options);
  options.finish();
  Config model = extract(entry.overrides, "model").value_or(Config::map().located(entry.where));
  for (const auto& [key, value] : shape.entries()) {
    if (model.find(key) != nullptr) {
      throw InputError(value.where(),
                       fmt::format("{} is both in this size and in its model; keep one", key));
    }
    model.set(key, value);
  }
  entry.overrides.set("model", model);
}

void read_size(Config& given, const AxisContext& context, AxisEntry& entry) {
  if (!given.is_map()) {
    entry.preset = preset_called(given);
    entry.name = lowercase(given.scalar());
    return;
  }
  const auto name = extract(given, "name");
  const auto preset = extract(given, "preset");
  entry.only = extract(given, "only").value_or(Config());
  const auto from = extract(given, "from");
  move_shape_to_model(given, entry);
  if (from) {
    if (preset) {
      throw InputError(preset->where(),
                       "a size has its shape from a preset or from a model; remove one");
    }
    entry.pretrained = open_pretrained(*from, context.base);
    entry.name =
        name ? name->as_text("a size's name")
             : (std::filesystem::path(from->scalar()) / "").parent_path().filename().string();
    entry.preset = relocated(entry.pretrained->preset(), entry.where);
    entry.overrides =
        overlay(relocated(entry.pretrained->overrides(), entry.where), entry.overrides);
    return;
  }
  const auto dimensions = [](const Config& overrides) {
    const Config* model = overrides.find("model");
    return model == nullptr ? 0
                            : static_cast<int>(model->find("layers") != nullptr) +
                                  static_cast<int>(model->find("width") != nullptr);
  };
  entry.name = name ? name->as_text("a size's name") : "";
  if (preset) {
    entry.preset = preset_called(*preset);
    entry.name = name ? entry.name : lowercase(preset->scalar());
  } else if (!name) {
    const Config model = overlay(context.top, entry.overrides).at("model");
    entry.name = fmt::format("{}x{}", dimension(model, "layers"), dimension(model, "width"));
  } else if (dimensions(entry.overrides) < 2 &&
             (find_preset(entry.name) || dimensions(overlay(context.top, entry.overrides)) == 0)) {
    entry.preset = preset_called(*name);
  }
}

void read_dataset(Config& given, const AxisContext& context, AxisEntry& entry) {
  entry.source = read_dataset_source(with_dataset_defaults(given, context.defaults), context.base);
  entry.name = entry.source->name();
}

void read_length(Config& given, const AxisContext& /*context*/, AxisEntry& entry) {
  if (given.is_map()) {
    Options options(given, "a length");
    options.take("len", "");
    declare_overrides(options);
    options.finish();
  }
  const Config& length = given.is_map() ? given.at("len") : given;
  entry.name = std::to_string(length.as_integer("a sequence length"));
  entry.settings.set("seq_len", length);
}

void read_recipe(Config& given, const AxisContext& /*context*/, AxisEntry& entry) {
  Options options(given.is_map() ? given : Config::map({{"preset", given}}), "a recipe");
  const Config* name = options.take("name", "");
  const Config* preset = options.take("preset", "");
  declare_overrides(options);
  options.finish();
  if (name == nullptr && preset == nullptr) {
    throw InputError(entry.where,
                     "this recipe has no name; write it as in {name: mine, preset: llama, train: "
                     "{optimizer: muon}}");
  }
  const std::string base = lowercase((preset == nullptr ? name : preset)->as_text("a recipe"));
  entry.name = name == nullptr ? base : name->as_text("a recipe's name");
  if (std::ranges::count(recipe_names(), base) > 0) {
    entry.recipe = base;
  } else if (preset != nullptr) {
    throw InputError(preset->where(),
                     fmt::format("unknown recipe {}; {} (one of your own is {{name: mine, "
                                 "model: {{...}}, train: {{...}}}})",
                                 quote(base), suggest(base, recipe_names())));
  }
}

void read_named_encoding(Config& given, const AxisContext& /*context*/, AxisEntry& entry) {
  const auto name = extract(given, "name");
  if (given.is_map() && given.find("type") == nullptr) {
    if (!name) {
      throw InputError(entry.where,
                       "this encoding has no type; write it as in {type: rope, base: 500000}");
    }
    given.set("type", *name);
  }
  const EncodingType& type = find_encoding(given.is_map() ? given.at("type") : given);
  const Config* own_class = given.find("class");
  entry.name = name                   ? name->as_text("an encoding's name")
               : own_class != nullptr ? own_class->as_text("class")
                                      : type.name;
  entry.settings.set("encoding", given);
}

constexpr std::array kReaders = {
    AxisReader{Axis::dataset, nullptr, read_dataset},
    AxisReader{Axis::seq_len, "256", read_length},
    AxisReader{Axis::size, "{}", read_size},
    AxisReader{Axis::recipe, "", read_recipe},
    AxisReader{std::nullopt, nullptr, read_named_encoding},
};

}  // namespace

std::span<const AxisReader> axis_readers() { return kReaders; }

Grid read_grid(const Config& file, const AxisContext& context) {
  Grid grid;
  for (const AxisReader& reader : kReaders) {
    const bool given = file.find(reader.key()) != nullptr || reader.default_value == nullptr;
    if (!given && *reader.default_value == '\0') {
      grid.emplace_back(1);
      continue;
    }
    grid.push_back(read_axis(
        given ? file.at(reader.key()) : parse_yaml(reader.default_value, "").located(file.where()),
        reader, context));
  }
  return grid;
}

std::vector<AxisEntries> points_of(const Grid& grid) {
  std::vector<AxisEntries> points(1);
  for (const std::vector<AxisEntry>& entries : grid) {
    for (const AxisEntries& outer : std::exchange(points, {})) {
      for (const AxisEntry& entry : entries) {
        points.emplace_back(outer).push_back(&entry);
      }
    }
  }
  return points;
}

std::vector<AxisEntry> read_datasets(const Config& axis, const AxisContext& context) {
  return read_axis(axis, kReaders[0], context);
}

Config with_dataset_defaults(Config entry, const Config& defaults) {
  const Config* layer = defaults.find("datasets");
  // Published splits stay as they are, and the tokenizers that are defaults declare nothing.
  for (const auto& [key, needs] :
       {std::pair{"held_out_copies", "files"}, {"end_of_text", "tokenizer"}}) {
    const Config* value = layer == nullptr ? nullptr : layer->find(key);
    if (value != nullptr && entry.find(needs) != nullptr && entry.find(key) == nullptr) {
      entry.set(key, value->located(entry.where()));
    }
  }
  return entry;
}

std::vector<Config> filled_list(const Config& value, const std::string& name) {
  if (value.is_null() || (value.is_list() && value.items().empty())) {
    throw InputError(value.where(), fmt::format("{} is empty; give it at least one value", name));
  }
  return value.as_list();
}

}  // namespace posweep
