#include "encodings/python/module.h"

#include <ATen/ops/empty.h>

#include <algorithm>

namespace posweep::python {
namespace {

/// Bounds the cache of graphs, since text generation traces a new length for every token.
constexpr std::size_t kMaxGraphs = 8192;

Config described(at::ScalarType type, at::IntArrayRef sizes) {
  std::vector numbers = {Config::integer(static_cast<int>(type))};
  std::ranges::transform(sizes, std::back_inserter(numbers), Config::integer);
  return Config::list(numbers);
}

Config describe(const Call& call, at::ScalarType parameter_type) {
  const EncodingContext& context = call.context;
  const std::int64_t rows = std::max<std::int64_t>(1, std::ssize(context.sample_ids));
  Config tensors = Config::map({{"random", described(at::kDouble, {rows, context.length})},
                                {"shared_random", described(at::kDouble, {context.length})}});
  std::map<std::string, at::Tensor> all = call.tensors;
  all.insert({{"position_ids", context.position_ids}, {"documents", context.documents}});
  for (const auto& [name, tensor] : all) {
    if (tensor.defined()) {
      tensors.set(name, described(tensor.scalar_type(), tensor.sizes()));
    }
  }
  return Config::map({{"hook", Config::text(call.hook)},
                      {"tensors", tensors},
                      {"parameter_type", Config::integer(static_cast<int>(parameter_type))},
                      {"scale", Config::number(call.scale)},
                      {"first_query", Config::integer(call.first_query)},
                      {"context", Config::map({{"layer", Config::integer(context.layer)},
                                               {"training", Config::flag(context.training)},
                                               {"window", Config::integer(context.window)}})}});
}

/// Placeholder arguments for tracing `hook`: the right shapes, expanded from a single element.
std::map<std::string, at::Tensor> arguments_of(std::string_view hook, const ModelShape& shape) {
  const auto blank = [](at::IntArrayRef sizes, at::ScalarType type = at::kFloat) {
    return at::empty({}, type).expand(sizes);
  };
  const std::int64_t length = shape.train_length;
  const at::Tensor stream = blank({2, length, shape.width});
  const at::Tensor heads = blank({2, shape.heads, length, shape.head_width()});
  const at::Tensor pairs = blank({2, shape.heads, length, length});
  if (hook == "distance_bias") {
    return {{"distances", blank({shape.causal ? length : (2 * length) - 1}, at::kLong)}};
  }
  return {{"tokens", stream}, {"input", stream},
          {"queries", heads}, {"keys", heads},
          {"output", heads},  {"distances", blank({length, length}, at::kLong)},
          {"scores", pairs},  {"probabilities", pairs}};
}

}  // namespace

std::shared_ptr<Module> Module::of(const Config& request, const ModelShape& shape) {
  static std::mutex mutex;
  // Never freed, since a GPU may be gone before a static destructor runs.
  static auto& known = *new std::map<std::string, std::shared_ptr<Module>>();
  const std::scoped_lock lock(mutex);
  std::shared_ptr<Module>& module = known[request.canonical()];
  if (!module) {
    module = std::make_shared<Module>(request, shape);
  }
  return module;
}

Module::Module(Config request, const ModelShape& shape)
    : request_(std::move(request)), description_(ask_tracer(asking("describe")).fields) {
  dry_run(shape);
}

Config Module::asking(const char* what) const {
  return request_.merged_with(Config::map({{"ask", Config::text(what)}}));
}

bool Module::has(std::string_view hook) const {
  return std::ranges::count(description_.at("hooks").items(), hook, &Config::scalar) > 0;
}

void Module::dry_run(const ModelShape& shape) {
  const std::vector<std::int64_t> samples = {0, 1};
  EncodingContext context{.length = shape.train_length,
                          .train_length = shape.train_length,
                          .causal = shape.causal,
                          .training = true,
                          .random = RandomKey(),
                          .sample_ids = samples};
  if (const Config& limits = description_.at("position_id_limits"); limits.is_list()) {
    const std::int64_t streams = std::max<std::int64_t>(1, limits.items().at(1).as_integer(""));
    context.position_ids = at::empty({}, at::kLong).expand({streams, 2, context.length});
  }
  for (const char* hook : {"embed", "rotation", "transform", "distance_bias", "score_terms",
                           "adjust_scores", "adjust_output", "constrain"}) {
    const bool by_layer =
        hook != std::string_view("embed") && hook != std::string_view("constrain");
    for (context.layer = 0; has(hook) && context.layer < (by_layer ? shape.layers : 1);
         ++context.layer) {
      dry_run_graphs_.emplace_back(hook,
                                   graph({hook, context, arguments_of(hook, shape)}, at::kFloat,
                                         /*twice=*/context.layer == 0));
    }
  }
  const auto any_reads = [&](const char* input) {
    return std::ranges::any_of(dry_run_graphs_,
                               [&](const auto& one) { return one.second->reads(input); });
  };
  if (any_reads("random") || any_reads("shared_random")) {
    varies_with_ = VariesWith::anything;
  } else if (description_.at("parameters").items().empty() && !context.position_ids.defined()) {
    varies_with_ = VariesWith::length;
  }
}

bool Module::only_embeds(const std::string& parameter) const {
  return has("embed") && std::ranges::all_of(dry_run_graphs_, [&](const auto& one) {
           return one.first == "constrain" ||
                  one.second->reads("parameter " + parameter) == (one.first == "embed");
         });
}

at::Tensor Module::first_value(std::size_t parameter, std::int64_t seed) {
  const std::scoped_lock lock(mutex_);
  if (!first_values_ || first_values_->first != seed) {
    Config request = asking("first_values");
    // Derive a new seed: with seed 0 itself, the parameters would repeat the buffers' random draws.
    request.set("seed", Config::integer(RandomKey(seed).with("python").below(1LL << 53)));
    first_values_.emplace(seed, ask_tracer(request));
  }
  const Reply& reply = first_values_->second;
  return reply.tensor(reply.fields.at("values").items().at(parameter));
}

std::shared_ptr<const Graph> Module::graph(const Call& call, at::ScalarType parameter_type,
                                           bool twice) {
  Config shapes = describe(call, parameter_type);
  const std::string key = shapes.canonical() + call.context.device.str();
  const std::scoped_lock lock(mutex_);
  if (const auto known = graphs_.find(key); known != graphs_.end()) {
    return known->second;
  }
  if (graphs_.size() >= kMaxGraphs) {  // a captured step may still read the constants of training
    std::erase_if(graphs_, [](const auto& entry) {
      return entry.first.find("\"training\":true") == std::string::npos;
    });
  }
  shapes.set("twice", Config::flag(twice));
  const Reply reply = ask_tracer(asking("trace").merged_with(shapes));
  return graphs_.emplace(key, std::make_shared<Graph>(reply, call.context.device)).first->second;
}

}  // namespace posweep::python
