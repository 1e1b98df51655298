#include "encodings/encoding.h"

#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>
#include <fmt/format.h>

#include "encodings/python/module.h"
#include "encodings/python/source.h"
#include "support/hash.h"
#include "support/numbers.h"

namespace posweep {
namespace {

using python::Call;
using python::number_at;
using python::tensor_at;
using Values = std::vector<at::Tensor>;

/// Reads one of the constructor's arguments. Null where it is left to a default that is no scalar.
Config read_option(Options& options, const Config& option, const std::string& main_setting) {
  const std::string& name = option.at("name").scalar();
  const std::string& kind = option.at("kind").scalar();
  const Config& default_value = option.at("default");
  if (default_value.is_null() && !options.has(name)) {
    options.take(name, "");
    if (option.at("required").as_flag("")) {
      options.reject(name, "is missing, and the class's constructor has no default for it");
    }
    return {};
  }
  const bool has_default = !default_value.is_null();
  // A search starts at the default. It goes by factors of 4, or by steps of 2 from 0 or less.
  const double start = parse_number(default_value.scalar()).value_or(0);
  const Range range =
      Range().searched({start, start > 0 ? 4.0 : 2.0, start <= 0, name == main_setting});
  if (kind == "list") {
    options.numbers(name, {}, "");
  } else if (kind == "bool") {
    options.flag(name, has_default && default_value.as_flag(name), "");
  } else if (kind == "str") {
    options.text(name, default_value.scalar(), "");
  } else if (kind == "int") {
    options.integer(name, has_default ? default_value.as_integer(name) : 0, range, "");
  } else {
    options.number(name, has_default ? default_value.as_number(name) : 0, range, "");
  }
  Config value = options.resolved().at(name);
  if (!has_default) {  // then 0 is not its default; text, since an empty list would not be recorded
    options.record(name, value, Config::text(value.canonical()));
  }
  return value;
}

Config shape_config(const ModelShape& shape) {
  return Config::map({{"layers", Config::integer(shape.layers)},
                      {"width", Config::integer(shape.width)},
                      {"heads", Config::integer(shape.heads)},
                      {"head_width", Config::integer(shape.head_width)},
                      {"train_length", Config::integer(shape.train_length)},
                      {"causal", Config::flag(shape.causal)},
                      {"sinks", Config::flag(shape.sinks)}});
}

at::Tensor draw(const EncodingContext& context, bool shared) {
  const RandomKey key = context.random.with("python");
  std::vector keys = {key.with("shared")};
  if (!shared && !context.sample_ids.empty()) {
    keys.clear();
    for (const std::int64_t sample : context.sample_ids) {
      keys.push_back(key.with(sample));
    }
  }
  std::vector<double> numbers;
  for (const RandomKey row : keys) {
    for (std::int64_t position = 0; position < context.length; ++position) {
      numbers.push_back(row.uniform(position));
    }
  }
  const at::Tensor drawn =
      at::tensor(numbers, at::kDouble).to(context.device, /*non_blocking=*/true);
  return shared ? drawn : drawn.view({-1, context.length});
}

/// A causal model must not know where a document will end, so it ends just after each token.
at::Tensor known_documents(const EncodingContext& context) {
  if (!context.causal) {
    return context.documents;
  }
  const at::Tensor starts = context.documents[0];
  return at::stack({starts, starts + context.document_positions() + 1});
}

ScoreTerm read_term(const Config& term, const Values& values, std::int64_t length) {
  const auto field = [&](const char* name) {
    const at::Tensor tensor = tensor_at(term.at(name), values);
    return tensor.defined() ? tensor.contiguous() : tensor;
  };
  const auto relative = [&] {
    const RelativeVectors made{field("vectors"), field("rows")};
    // Only check on the CPU: a GPU's gather checks its indices, and a check here would synchronize.
    if (made.rows.defined() && made.rows.is_cpu() &&
        !made.rows.equal(made.rows.clamp(0, made.vectors.size(-2) - 1))) {
      throw InputError("score_terms: some of a term's rows are not rows of its vectors");
    }
    return made;
  };
  const auto network = [&] {
    return Perceptron{field("hidden_weight"), field("hidden_bias"), field("output_weight")};
  };
  const std::map<std::string, std::function<ScoreTerm()>> readers = {
      {"KeyDecay", [&] { return KeyDecay{field("sums")}; }},
      {"KeyBias", [&] { return KeyBias{field("vectors")}; }},
      {"RelativeKeys",
       [&] { return RelativeKeys{relative(), number_at(term.at("scale")), field("offset")}; }},
      {"RelativeQueries", [&] { return RelativeQueries{relative(), -length, length}; }},
      {"RelativeValues", [&] { return RelativeValues{relative()}; }},
      {"CountedKeys", [&] { return CountedKeys{field("table")}; }},
      {"DistanceNetwork",
       [&] { return DistanceNetwork{network(), field("by_distance"), field("by_query")}; }},
      {"ScoreNetwork", [&] { return ScoreNetwork{network(), field("bias")}; }},
      {"Reflections", [&] { return Reflections{field("vectors"), field("strengths")}; }},
      {"StickBreaking", [&] { return StickBreaking{number_at(term.at("attend_current")) != 0}; }}};
  return readers.at(term.at("kind").scalar().substr(1))();
}

/// Each hook replays what the user's class did when it was called with tensors of the same shapes.
class PythonEncoding final : public Encoding {
 public:
  explicit PythonEncoding(const EncodingSetup& setup) {
    const Config* stored = setup.options.take(kFingerprintKey, "");
    setup.options.take("document_ends", "");
    module_ = python::Module::of(read_request(setup));
    record_behaviour(setup.options, stored);
    check_longer_windows(setup.shape);
    for (const Config& parameter : module_->description().at("parameters").items()) {
      const std::string& name = parameter.items().at(0).scalar();
      std::vector<std::int64_t> shape;
      for (std::size_t i = 1; i < parameter.items().size(); ++i) {
        shape.push_back(parameter.items()[i].as_integer(""));
      }
      Init init = Init::constant(0);
      init.draw = [module = module_, index = parameters_.size()](std::int64_t seed) {
        return module->first_value(index, seed);
      };
      const bool reads_width =
          std::ranges::count(fact("reads_width").items(), name, &Config::scalar) > 0;
      parameters_["parameter " + name] =
          setup.parameters.with_fan_in(reads_width ? FanIn::width_to_width : FanIn::fixed)
              .declare(name, shape, init,
                       module_->only_embeds(name) ? Role::position_table : Role::other);
    }
  }

  at::Tensor embed(const at::Tensor& tokens, const EncodingContext& context) const override {
    return module_->has("embed") ? tensor_from({"embed", context, {{"tokens", tokens}}}) : tokens;
  }

  std::optional<Rotation> rotation(const EncodingContext& context) const override {
    if (!module_->has("rotation")) {
      return {};
    }
    const auto [graph, values] = replay({"rotation", context});
    const Config& result = graph->result();
    const auto table = [&](const char* name) { return tensor_at(result.at(name), values); };
    return result.is_map()
               ? std::optional(Rotation{table("query_cos"), table("query_sin"), table("key_cos"),
                                        table("key_sin"), number_at(result.at("interleaved")) != 0})
               : std::nullopt;
  }

  QueriesAndKeys transform(const QueriesAndKeys& given,
                           const EncodingContext& context) const override {
    const auto [graph, values] =
        replay({"transform",
                context,
                {{"queries", given.queries}, {"keys", given.keys}, {"input", context.input}}});
    const std::vector<Config>& both = graph->result().items();
    return {tensor_at(both.at(0), values), tensor_at(both.at(1), values)};
  }

  at::Tensor distance_bias(const at::Tensor& distances,
                           const EncodingContext& context) const override {
    return module_->has("distance_bias")
               ? tensor_from({"distance_bias", context, {{"distances", distances}}})
               : at::Tensor();
  }

  std::vector<ScoreTerm> score_terms(const at::Tensor& input, double scale,
                                     const EncodingContext& context) const override {
    std::vector<ScoreTerm> terms;
    if (module_->has("score_terms")) {
      const auto [graph, values] = replay({"score_terms", context, {{"input", input}}, scale});
      for (const Config& term : graph->result().items()) {
        terms.push_back(read_term(term, values, context.length));
      }
    }
    if (adjusts()) {
      terms.emplace_back(BlockHooks{this, context, input});
    }
    return terms;
  }

  at::Tensor adjust_scores(const at::Tensor& scores, const AttentionBlock& block,
                           const EncodingContext& context) const override {
    return module_->has("adjust_scores")
               ? on_block({"adjust_scores", context, {{"scores", scores}}}, block)
               : scores;
  }

  at::Tensor adjust_output(const at::Tensor& output, const at::Tensor& probabilities,
                           const AttentionBlock& block,
                           const EncodingContext& context) const override {
    return module_->has("adjust_output")
               ? on_block({"adjust_output",
                           context,
                           {{"output", output}, {"probabilities", probabilities}}},
                          block)
               : output;
  }

  void constrain() const override {
    if (module_->has("constrain") && !parameters_.empty()) {
      const EncodingContext context{.length = 1,
                                    .training = true,
                                    .random = RandomKey(),
                                    .device = (*parameters_.begin()->second).device()};
      replay({"constrain", context});
    }
  }

  EncodingTraits traits() const override {
    return {.varies_with = module_->varies_with(),
            .transforms = module_->has("transform"),
            .works_on_blocks = module_->has("score_terms") || adjusts()};
  }
  double score_factor() const override { return fact("score_factor").as_number("score_factor"); }
  std::optional<std::int64_t> longest_input() const override {
    return whole_or_none(fact("longest_input"), "longest_input");
  }
  std::optional<PositionIdLimits> position_id_limits() const override {
    const std::vector<Config>& limits = fact("position_id_limits").items();
    return limits.empty()
               ? std::nullopt
               : std::optional(PositionIdLimits{limits.at(0).as_integer("the largest id"),
                                                limits.at(1).as_integer("the streams")});
  }
  Config evaluation_identity() const override { return evaluation_identity_; }
  std::optional<std::int64_t> window(std::int64_t layer) const override {
    return whole_or_none(fact("windows").items().at(layer), "a window");
  }

 private:
  Config read_request(const EncodingSetup& setup) {
    Options& options = setup.options;
    const std::filesystem::path file =
        options.text("file", "", "a .py file, from the sweep file's folder");
    const std::string name =
        options.text("class", "", "its subclass of posweep.Encoding, if it has several");
    const std::string source =
        options.text("source", "", "the file's text, which posweep fills in");
    if (source.empty()) {
      options.reject("file", "must name a file with a subclass of posweep.Encoding");
    }
    require_trust(options.resolved());
    Config request =
        Config::map({{"file", Config::text(file.empty() ? "source" : file.filename().string())},
                     {"class", Config::text(name)},
                     {"source", Config::text(source)}});
    const Config signature = signature_of(request);
    request.set("class", Config::text(name.empty() ? signature.at("class").scalar() : name));
    options.record("class", request.at("class"), request.at("class"));
    options.record("source", request.at("source"), Config::text(sha256(source)));
    options.record("file", request.at("file"), {});
    options.exclude_from_identity("file");
    Config values = Config::map();
    for (const Config& option : signature.at("options").items()) {
      if (const Config value = read_option(options, option, signature.at("main_setting").scalar());
          !value.is_null()) {
        values.set(option.at("name").scalar(), value);
      }
    }
    options.finish();
    std::vector<std::string> keys;
    std::ranges::transform(signature.at("evaluation_options").items(), std::back_inserter(keys),
                           &Config::scalar);
    evaluation_identity_ = move_out_of_identity(options, keys);
    request.set("options", values);
    request.set("shape", shape_config(setup.shape));
    request.set("mask", Config::map({{"document_mask", Config::flag(setup.shape.document_mask)},
                                     {"window", Config::integer(setup.shape.window)}}));
    return request;
  }

  /// The source's hash misses what it imports or reads, so a run's settings also keep a
  /// fingerprint of its results. Machines round differently, so ids cannot hash that.
  void record_behaviour(Options& options, const Config* stored) const {
    const Config& now = fact("fingerprint");
    const auto agree = [&](const Config& a, const Config& b) {
      return std::abs(a.as_number("") - b.as_number("")) < fact("tolerance").as_number("");
    };
    if (stored != nullptr && !std::ranges::equal(stored->items(), now.items(), agree)) {
      throw InputError(fmt::format(
          "{}: it no longer computes what it was trained with. A module that it imports or a file "
          "that it reads has changed, or it draws numbers that no seed fixes. Undo that change, or "
          "edit the encoding's file (a comment will do) to train its runs anew",
          module_->name()));
    }
    std::vector<Config> numbers;
    for (const Config& number : now.items()) {
      numbers.push_back(Config::number(number.as_number("")));
    }
    options.record(kFingerprintKey, Config::list(numbers), {});
    // Runs that were trained while hooks could see where a document ends must not be reused.
    if (fact("reads_document_ends").as_flag("")) {
      options.record("document_ends", Config::text("hidden"), Config::text("hidden"));
    }
  }

  void check_longer_windows(const ModelShape& shape) const {
    std::int64_t longest = 0;
    for (const std::int64_t length : shape.eval_lengths) {
      longest = length <= longest_input().value_or(length) ? std::max(longest, length) : longest;
    }
    if (longest > shape.train_length) {
      module_->check_length(longest);
    }
  }

  static Config signature_of(Config request) {
    static std::mutex mutex;
    static std::map<std::string, Config> known;
    request.set("ask", Config::text("signature"));
    const std::scoped_lock lock(mutex);
    Config& signature = known[request.canonical()];
    signature = signature.is_null() ? python::ask_tracer(request).fields : signature;
    return signature;
  }

  static std::optional<std::int64_t> whole_or_none(const Config& value, const char* name) {
    return value.is_null() ? std::nullopt : std::optional(value.as_integer(name));
  }

  const Config& fact(const char* key) const { return module_->description().at(key); }
  bool adjusts() const { return module_->has("adjust_scores") || module_->has("adjust_output"); }

  std::pair<std::shared_ptr<const python::Graph>, Values> replay(const Call& call) const {
    const auto graph = module_->graph(
        call, parameters_.empty() ? at::kFloat : (*parameters_.begin()->second).scalar_type());
    const auto input = [&](const std::string& name) {
      if (const auto parameter = parameters_.find(name); parameter != parameters_.end()) {
        return *parameter->second;
      }
      if (name.ends_with("random")) {
        return draw(call.context, name == "shared_random");
      }
      if (name == "documents" || name == "position_ids") {
        return name == "documents" ? known_documents(call.context) : call.context.position_ids;
      }
      return call.tensors.at(name);
    };
    try {
      return {graph, graph->replay(input)};
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}, {}, on a window of {} tokens, {}", module_->name(),
                                   call.hook, call.context.length, error.what()));
    }
  }

  at::Tensor tensor_from(const Call& call) const {
    const auto [graph, values] = replay(call);
    return tensor_at(graph->result(), values);
  }

  at::Tensor on_block(Call call, const AttentionBlock& block) const {
    call.tensors.insert({{"input", block.input},
                         {"queries", block.queries},
                         {"keys", block.keys},
                         {"distances", block.distances}});
    call.scale = block.scale;
    call.first_query = block.first_query;
    return tensor_from(call);
  }

  std::shared_ptr<python::Module> module_;
  std::map<std::string, Parameter> parameters_;  // by their names as a graph's inputs
  Config evaluation_identity_;
};

}  // namespace

const EncodingType& python_encoding() {
  // Not describe_encoding(): this class overrides every hook, and its traits follow the user's.
  static const EncodingType type{
      "python", "Your own, as a PyTorch module; its constructor's arguments are further options",
      [](const EncodingSetup& setup) { return std::make_unique<PythonEncoding>(setup); }};
  return type;
}

}  // namespace posweep
