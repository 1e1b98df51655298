#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "encodings/encoding.h"
#include "encodings/read.h"

namespace posweep {
namespace {

using Layers = std::vector<std::int64_t>;

/// {every: N} takes the last layer of each N, and {skip_every: N} the others.
Layers read_pattern(const Config& given, std::int64_t depth) {
  Options options(given, "layers");
  const auto every = options.optional_integer("every", Range::at_least(1), "");
  const auto skip_every = options.optional_integer("skip_every", Range::at_least(2), "");
  options.finish();
  if (every.has_value() == skip_every.has_value()) {
    throw InputError(given.where(), "layers takes one of every and skip_every, as in {every: 4}");
  }
  Layers layers;
  for (std::int64_t layer = 0; layer < depth; ++layer) {
    if (every ? (layer + 1) % *every == 0 : (layer + 1) % *skip_every != 0) {
      layers.push_back(layer);
    }
  }
  return layers;
}

Layers read_numbers(const Config& given, std::int64_t depth) {
  std::set<std::int64_t> layers;
  for (const Config& item : given.as_list()) {
    const std::int64_t number = item.as_integer("layers");
    if (number < -depth || number >= depth) {
      throw InputError(given.where(),
                       fmt::format("layers has {}, but this model's layers are 0 to {} (or -{} to "
                                   "-1 from the end); a pattern such as {{skip_every: 4}} fits any "
                                   "depth",
                                   number, depth - 1, depth));
    }
    layers.insert(number < 0 ? number + depth : number);
  }
  return {layers.begin(), layers.end()};
}

struct Part {
  std::unique_ptr<Encoding> encoding;
  Layers layers;
  EncodingSettings settings;
  std::optional<std::int64_t> window;

  std::string type() const { return settings.resolved.at("type").scalar(); }
};

void require_attention(const Part& part, const Config& given, const std::string& key) {
  std::vector<const Encoding*> in_attention;
  part.encoding->list_for_layer(0, in_attention);
  if (in_attention.empty()) {
    throw InputError(given.where(),
                     part.type() + " acts on the embeddings, before any layer; remove " + key);
  }
}

/// Checks that `layers` suits the part, and enters it in the settings.
void record_layers(Part& part, const Config& given, std::int64_t depth) {
  const std::string type = part.type();
  if (part.layers.empty() && type != "none") {
    throw InputError(given.where(),
                     fmt::format("layers gives {} none of this model's {} layers; change it, or "
                                 "use deeper models",
                                 type, depth));
  }
  require_attention(part, given, "layers");
  std::vector<Config> numbers;
  for (const std::int64_t layer : part.layers) {
    numbers.push_back(Config::integer(layer));
  }
  // Store explicit layer indices, so that a pattern and the equivalent list give the same run id.
  part.settings.resolved.set("layers", Config::list(numbers));
  if (std::ssize(numbers) < depth) {
    part.settings.identity.set("layers", Config::list(numbers));
  }
}

Part read_part(const EncodingSetup& setup, Config entry, std::size_t index) {
  const std::int64_t depth = setup.shape.layers;
  if (find_encoding(entry.is_map() ? entry.at("type") : entry).name == "hybrid") {
    throw InputError(entry.where(), "a hybrid cannot be a part of another; list its parts here");
  }
  Part part{.layers = setup.parameters.layers()};
  std::optional<Config> given;
  if (const Config* layers = entry.find("layers")) {
    given = *layers;
    part.layers = given->is_map() ? read_pattern(*given, depth) : read_numbers(*given, depth);
    entry.erase("layers");
  }
  std::optional<Config> window;
  if (const Config* found = entry.find("window")) {
    window = *found;
    entry.erase("window");
  }
  const ParameterScope scope =
      setup.parameters.nested("parts." + std::to_string(index)).restricted_to(part.layers);
  part.encoding = read_encoding(entry, setup.shape, scope, &part.settings);
  if (given) {
    record_layers(part, *given, depth);
  }
  if (window) {
    require_attention(part, *window, "window");
    part.window = Options(Config::map({{"window", *window}}), part.type())
                      .integer("window", 0, Range::at_least(0), "");
    part.settings.resolved.set("window", Config::integer(*part.window));
    part.settings.identity.set("window", Config::integer(*part.window));
  }
  return part;
}

/// The reason why `a` and `b` cannot share a layer, or an empty string if they can.
std::string clash(const Part& a, const Part& b) {
  const auto is = [](const Part& part, const std::set<std::string>& types) {
    return types.contains(part.type());
  };
  if (a.window && b.window && a.window != b.window) {
    return "their windows differ";
  }
  if (is(a, {"pope"}) && is(b, {"pope", "rope", "carope", "xpos", "shaw", "transformer-xl",
                                "deberta", "cope", "path"})) {
    return "pope turns queries and keys into vectors of another kind";
  }
  if (is(a, {"stick-breaking"}) && is(b, {"stick-breaking", "scalable-softmax"})) {
    return "stick-breaking takes the place of the softmax";
  }
  return is(a, {"path"}) && is(b, {"path"}) ? "each replaces the product of query and key" : "";
}

void reject_clashes(const EncodingSetup& setup, const std::vector<Part>& parts) {
  for (const Part& a : parts) {
    for (const Part& b : parts) {
      const auto shared = std::ranges::find_first_of(a.layers, b.layers);
      if (&a != &b && shared != a.layers.end() && !clash(a, b).empty()) {
        setup.options.reject("parts",
                             fmt::format("has both {} and {} in layer {}, but {}; give them "
                                         "different layers",
                                         a.type(), b.type(), *shared, clash(a, b)));
      }
    }
  }
}

bool is_concatenated(const Part& part) {
  const Config* combine = part.settings.resolved.find("combine");
  return combine != nullptr && combine->scalar() == "concat";
}

/// Within each hook, the parts act in the order in which they are listed.
class Hybrid final : public Encoding {
 public:
  explicit Hybrid(const EncodingSetup& setup) {
    const Config* given = setup.options.take("parts",
                                             "encodings, each with an optional window, and layers: "
                                             "[0, -1], {every: 4} or {skip_every: 4}");
    if (given == nullptr || !given->is_list() || given->items().empty()) {
      setup.options.reject("parts",
                           "must list encodings, as in {type: hybrid, parts: [learned, alibi]}");
    }
    for (const Config& entry : given->items()) {
      parts_.push_back(read_part(setup, entry, parts_.size()));
    }
    if (std::ranges::count_if(parts_, is_concatenated) > 1) {
      setup.options.reject("parts",
                           "has two with combine: concat, and the second would overwrite the "
                           "first; add one of them");
    }
    reject_clashes(setup, parts_);
    setup.options.record("parts", list_of(&EncodingSettings::resolved),
                         list_of(&EncodingSettings::identity));
  }

  at::Tensor embed(const at::Tensor& tokens, const EncodingContext& context) const override {
    at::Tensor embedded = tokens;
    for (const Part& part : parts_) {
      embedded = part.encoding->embed(embedded, context);
    }
    return embedded;
  }

  void list_for_layer(std::int64_t layer, std::vector<const Encoding*>& list) const override {
    for (const Part& part : parts_) {
      if (std::ranges::binary_search(part.layers, layer)) {
        part.encoding->list_for_layer(layer, list);
      }
    }
  }

  std::optional<std::int64_t> window(std::int64_t layer) const override {
    for (const Part& part : parts_) {
      if (part.window && std::ranges::binary_search(part.layers, layer)) {
        return part.window;
      }
    }
    return {};
  }

  /// It has no hooks in attention itself: list_for_layer() gives the model its parts.
  EncodingTraits traits() const override {
    VariesWith most = VariesWith::length;
    for (const Part& part : parts_) {
      most = std::max(most, part.encoding->traits().varies_with);
    }
    return {.varies_with = most};
  }

  void constrain() const override {
    for (const Part& part : parts_) {
      part.encoding->constrain();
    }
  }

  std::optional<std::int64_t> longest_input() const override {
    std::optional<std::int64_t> longest;
    for (const Part& part : parts_) {
      if (const auto own = part.encoding->longest_input()) {
        longest = std::min(*own, longest.value_or(*own));
      }
    }
    return longest;
  }

  std::optional<PositionIdLimits> position_id_limits() const override {
    std::optional<PositionIdLimits> limits;
    for (const Part& part : parts_) {
      if (const auto& own = part.settings.position_id_limits) {
        const PositionIdLimits others = limits.value_or(*own);
        limits = {std::min(own->largest, others.largest), std::max(own->streams, others.streams)};
      }
    }
    return limits;
  }

  Config evaluation_identity() const override {
    const Config all = list_of(&EncodingSettings::evaluation_identity);
    return std::ranges::all_of(all.items(), &Config::is_null) ? Config() : all;
  }

 private:
  Config list_of(Config EncodingSettings::* member) const {
    std::vector<Config> items;
    items.reserve(parts_.size());
    for (const Part& part : parts_) {
      items.push_back(part.settings.*member);
    }
    return Config::list(items);
  }

  std::vector<Part> parts_;
};

}  // namespace

EncodingType hybrid_encoding() {
  return describe_encoding<Hybrid>("hybrid", "Several encodings at once, or by layer");
}

}  // namespace posweep
