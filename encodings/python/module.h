#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "encodings/encoding.h"
#include "encodings/python/graph.h"

namespace posweep::python {

/// A hook's arguments: tensors by name, and the numbers that are baked into its graph.
struct Call {
  const char* hook;
  const EncodingContext& context;
  std::map<std::string, at::Tensor> tensors;
  double scale = 1;
  std::int64_t first_query = 0;
};

/// A user's class with its options, for one shape. Every model in the process shares it.
class Module {
 public:
  /// `request` has its file, class, source, options and shape.
  static std::shared_ptr<Module> of(const Config& request, const ModelShape& shape);
  Module(Config request, const ModelShape& shape);

  const Config& description() const { return description_; }
  bool has(std::string_view hook) const;
  VariesWith varies_with() const { return varies_with_; }
  /// Whether only the hook `embed` reads this parameter.
  bool only_embeds(const std::string& parameter) const;
  at::Tensor first_value(std::size_t parameter, std::int64_t seed);

  /// The graph of `call`. It is traced the first time that the hook gets these shapes, then cached.
  std::shared_ptr<const Graph> graph(const Call& call, at::ScalarType parameter_type,
                                     bool twice = false);

 private:
  /// Records each hook once, so that a mistake shows before any training.
  void dry_run(const ModelShape& shape);
  Config asking(const char* what) const;

  Config request_;
  Config description_;
  VariesWith varies_with_ = VariesWith::tensors;
  std::vector<std::pair<std::string, std::shared_ptr<const Graph>>> dry_run_graphs_;  // by hook
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const Graph>> graphs_;
  std::optional<std::pair<std::int64_t, Reply>> first_values_;  // of the latest seed
};

}  // namespace posweep::python
