#include "encodings/python/module.h"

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
  return Config::map({{"tensors", tensors},
                      {"parameter_type", Config::integer(static_cast<int>(parameter_type))},
                      {"scale", Config::number(call.scale)},
                      {"first_query", Config::integer(call.first_query)},
                      {"site", Config::map({{"hook", Config::text(call.hook)},
                                            {"layer", Config::integer(context.layer)},
                                            {"training", Config::flag(context.training)},
                                            {"length", Config::integer(context.length)},
                                            {"window", Config::integer(context.window)}})}});
}

}  // namespace

std::shared_ptr<Module> Module::of(const Config& request) {
  static std::mutex mutex;
  // Never freed, since a GPU may be gone before a static destructor runs.
  static auto& known = *new std::map<std::string, std::shared_ptr<Module>>();
  const std::scoped_lock lock(mutex);
  std::shared_ptr<Module>& module = known[request.canonical()];
  if (!module) {
    module = std::make_shared<Module>(request);
  }
  return module;
}

Module::Module(Config request)
    : request_(std::move(request)), description_(ask_tracer(asking("describe")).fields) {}

void Module::check_length(std::int64_t length) {
  const std::scoped_lock lock(mutex_);
  if (!checked_lengths_.contains(length)) {
    Config request = asking("check_length");
    request.set("length", Config::integer(length));
    ask_tracer(request);
    checked_lengths_.insert(length);
  }
}

std::string Module::name() const {
  return request_.at("file").scalar() + ", " + request_.at("class").scalar();
}

Config Module::asking(const char* what) const {
  return request_.merged_with(Config::map({{"ask", Config::text(what)}}));
}

bool Module::has(std::string_view hook) const {
  return std::ranges::count(description_.at("hooks").items(), hook, &Config::scalar) > 0;
}

VariesWith Module::varies_with() const {
  if (description_.at("draws").as_flag("")) {
    return VariesWith::anything;
  }
  const bool fixed = description_.at("parameters").items().empty() &&
                     description_.at("position_id_limits").is_null();
  return fixed ? VariesWith::length : VariesWith::tensors;
}

bool Module::only_embeds(const std::string& parameter) const {
  return std::ranges::count(description_.at("only_embed").items(), "parameter " + parameter,
                            &Config::scalar) > 0;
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

std::shared_ptr<const Graph> Module::graph(const Call& call, at::ScalarType parameter_type) {
  const Config shapes = describe(call, parameter_type);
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
  const Reply reply = ask_tracer(asking("trace").merged_with(shapes));
  return graphs_.emplace(key, std::make_shared<Graph>(reply, call.context.device)).first->second;
}

}  // namespace posweep::python
