#include "encodings/read.h"

#include <fmt/format.h>

#include "encodings/encoding.h"
#include "encodings/python/source.h"
#include "support/text.h"

namespace posweep {
namespace {

constexpr const char* kLongWindowScale = "long_window_scale";

}  // namespace

const EncodingType& find_encoding(const Config& name) {
  const std::string wanted = name.as_text("an encoding (write 'none' for no encoding)");
  std::vector<std::string> names;
  for (const EncodingType& type : encoding_types()) {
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

std::vector<OptionInfo> keys_of_encoding(const Config& entry, const ModelShape& shape) {
  const EncodingType& type = find_encoding(entry.at("type"));
  Options options(entry, type.name);
  options.record("type", Config::text(type.name), Config::text(type.name));
  ParameterList parameters;
  try {
    type.read({options, shape, ParameterScope(parameters, shape.layers)});
  } catch (const InputError&) {
    // A type with a required key refuses to be read without it, but has asked for it by then.
    return options.known();
  }
  return options.known();
}

std::unique_ptr<Encoding> read_encoding(const Config& entry, const ModelShape& shape,
                                        const ParameterScope& parameters,
                                        EncodingSettings* settings) {
  const EncodingType& type = find_encoding(entry.is_map() ? entry.at("type") : entry);
  Options options(entry.is_map() ? entry : Config().located(entry.where()), type.name);
  options.take("type", "");
  options.record("type", Config::text(type.name), Config::text(type.name));
  if (type.revision != 0) {
    const Config* given = options.take("revision", "");
    if (given != nullptr && given->as_integer("revision") != type.revision) {
      options.reject("revision", fmt::format("is {}, but this program has revision {} of it",
                                             given->scalar(), type.revision));
    }
    options.record("revision", Config::integer(type.revision), Config::integer(type.revision));
  }
  auto encoding = type.read({options, shape, parameters});
  options.finish();
  if (settings != nullptr) {
    *settings = {options.resolved(), options.identity(), encoding->evaluation_identity(),
                 encoding->position_id_limits()};
    std::vector<const Encoding*> acting;
    for (std::int64_t layer = 0; layer < shape.layers; ++layer) {
      encoding->list_for_layer(layer, acting);
      settings->windows.push_back(encoding->window(layer));
    }
    for (const Encoding* part : acting) {
      settings->works_on_blocks |= part->traits().works_on_blocks;
      settings->transforms |= part->traits().transforms;
    }
  }
  return encoding;
}

double take_long_window_scale(Config& entry) {
  const double scale = Options(entry.is_map() ? entry : Config(), "encoding")
                           .number(kLongWindowScale, 0, Range::between(0, 100), "");
  entry.erase(kLongWindowScale);
  return scale;
}

EncodingSettings check_encoding(Config entry, const ModelShape& shape) {
  const bool has_scale = entry.find(kLongWindowScale) != nullptr;
  const double scale = take_long_window_scale(entry);
  ParameterList parameters;
  EncodingSettings settings;
  read_encoding(entry, shape, ParameterScope(parameters, shape.layers), &settings);
  if (has_scale) {
    settings.resolved.set(kLongWindowScale, Config::number(scale));
  }
  if (scale > 0) {
    settings.evaluation_identity =
        Config::list({settings.evaluation_identity, Config::number(scale)});
  }
  return settings;
}

}  // namespace posweep
