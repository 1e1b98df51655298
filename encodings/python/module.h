#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>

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
  /// `request` has its file, class, source, options, shape and mask. A class that sees later tokens
  /// or does not repeat itself is refused: see python/posweep/checks.py.
  static std::shared_ptr<Module> of(const Config& request);
  explicit Module(Config request);

  /// Repeats the check of causality on a longer window, once.
  void check_length(std::int64_t length);
  /// "FILE, CLASS", for messages.
  std::string name() const;

  const Config& description() const { return description_; }
  bool has(std::string_view hook) const;
  VariesWith varies_with() const;
  /// Whether only the hook `embed` reads this parameter.
  bool only_embeds(const std::string& parameter) const;
  at::Tensor first_value(std::size_t parameter, std::int64_t seed);

  /// The graph of `call`. It is traced the first time that the hook gets these shapes, then cached.
  std::shared_ptr<const Graph> graph(const Call& call, at::ScalarType parameter_type);

 private:
  Config asking(const char* what) const;

  Config request_;
  Config description_;
  std::mutex mutex_;
  std::set<std::int64_t> checked_lengths_;
  std::map<std::string, std::shared_ptr<const Graph>> graphs_;
  std::optional<std::pair<std::int64_t, Reply>> first_values_;  // of the latest seed
};

}  // namespace posweep::python
