#include "encodings/read.h"

#include <fmt/format.h>

#include <algorithm>

#include "encodings/encoding.h"
#include "encodings/python/source.h"
#include "support/text.h"

namespace posweep {

void EncodingTable::add(EncodingType type) {
  if (std::ranges::find(types_, type.name, &EncodingType::name) != types_.end()) {
    throw std::logic_error("the encoding " + type.name + " is in the table twice");
  }
  types_.push_back(std::move(type));
}

const EncodingType& EncodingTable::find(const Config& name) const {
  const std::string wanted = name.as_text("an encoding (write 'none' for no encoding)");
  std::vector<std::string> names;
  for (const EncodingType& type : types_) {
    if (lowercase(type.name) == lowercase(wanted)) {
      return type;
    }
    names.push_back(type.name);
  }
  if (lowercase(wanted) == python_encoding().name) {
    return python_encoding();
  }
  throw InputError(name.where(),
                   fmt::format("unknown encoding {}; {}", quote(wanted), suggest(wanted, names)));
}

std::vector<OptionInfo> EncodingTable::options_of(const EncodingType& type,
                                                  const ModelShape& shape) const {
  return keys_of_encoding(Config::map({{"type", Config::text(type.name)}}), shape, *this);
}

std::vector<OptionInfo> keys_of_encoding(const Config& entry, const ModelShape& shape,
                                         const EncodingTable& table) {
  const EncodingType& type = table.find(entry.at("type"));
  Options options(entry, type.name);
  options.record("type", Config::text(type.name), Config::text(type.name));
  ParameterList parameters;
  try {
    type.read({options, shape, ParameterScope(parameters, shape.layers), table});
  } catch (const InputError&) {
    // A type with a required key refuses to be read without it, but has asked for it by then.
    return options.known();
  }
  return options.known();
}

std::unique_ptr<Encoding> read_encoding(const Config& entry, const ModelShape& shape,
                                        const ParameterScope& parameters,
                                        const EncodingTable& table, EncodingSettings* settings) {
  const EncodingType& type = table.find(entry.is_map() ? entry.at("type") : entry);
  Options options(entry.is_map() ? entry : Config().located(entry.where()), type.name);
  options.take("type", "");
  options.record("type", Config::text(type.name), Config::text(type.name));
  if (type.revision != 0) {
    const Config* given = options.take("revision", "");
    if (given != nullptr && given->as_integer("revision") != type.revision) {
      options.refuse("revision", fmt::format("is {}, but this program has revision {} of it",
                                             given->scalar(), type.revision));
    }
    options.record("revision", Config::integer(type.revision), Config::integer(type.revision));
  }
  auto encoding = type.read({options, shape, parameters, table});
  options.finish();
  if (settings != nullptr) {
    *settings = {options.resolved(), options.identity(), encoding->evaluation_identity(),
                 encoding->position_id_limits()};
    std::vector<const Encoding*> acting;
    for (std::int64_t layer = 0; layer < shape.layers; ++layer) {
      encoding->list_for_layer(layer, acting);
      settings->windows.push_back(encoding->window(layer));
    }
    settings->works_on_blocks = std::ranges::any_of(acting, &Encoding::works_on_blocks);
    settings->transforms = std::ranges::any_of(acting, &Encoding::transforms);
  }
  return encoding;
}

EncodingSettings check_encoding(const Config& entry, const ModelShape& shape,
                                const EncodingTable& table) {
  ParameterList parameters;
  EncodingSettings settings;
  read_encoding(entry, shape, ParameterScope(parameters, shape.layers), table, &settings);
  return settings;
}

}  // namespace posweep
