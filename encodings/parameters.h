#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace posweep {

/// How a parameter starts. The values drawn depend only on the seed, its name and its shape.
struct Init {
  enum class Kind : std::uint8_t { normal, uniform, values };

  static Init constant(double value) { return values({value}); }
  /// Repeated until the parameter is full.
  static Init values(std::vector<double> numbers) { return {Kind::values, std::move(numbers)}; }
  /// Several standard deviations split the values into equal consecutive parts, as for stacked
  /// matrices.
  static Init normal(std::vector<double> deviations) {
    return {Kind::normal, std::move(deviations)};
  }
  static Init normal(double deviation) { return normal(std::vector{deviation}); }
  static Init uniform(double low, double high) { return {Kind::uniform, {low, high}}; }

  Kind kind = Kind::values;
  std::vector<double> numbers;
  /// If set, it gives the values for a seed instead.
  std::function<at::Tensor(std::int64_t seed)> draw = nullptr;
};

/// Factors on the optimizer's settings for one parameter.
struct UpdateScales {
  double rate = 1;
  double orthogonal_rate = 1;  // in place of `rate`, under Muon
  double epsilon = 1;

  bool operator==(const UpdateScales&) const = default;
};

enum class Role : std::uint8_t {
  matrix,          // has weight decay
  token_table,     // has weight decay; counts as an embedding parameter
  position_table,  // counts as an embedding parameter
  other,
};

/// What an encoding's parameter is summed over when it is applied. A sum that grows with the model
/// decides its rule under muP.
enum class FanIn : std::uint8_t {
  fixed,
  width,           // it maps the width to a few values, as a gate does
  width_to_width,  // it maps the width to the width
  head_width,      // it multiplies a query, and the product is not scaled as a score is
};

struct ParameterSlot {
  std::string name;
  std::vector<std::int64_t> shape;
  Init init;
  Role role = Role::other;
  at::Tensor tensor;  // undefined until the trainer gives the model its memory
  /// For a block's weight, the row count of each matrix stacked in it (such as q, k, v); else
  /// empty.
  std::vector<std::int64_t> stacked_rows;
  UpdateScales scales = {};
  FanIn fan_in = FanIn::fixed;

  std::int64_t size() const;
};

/// In the order of declaration.
using ParameterList = std::vector<std::shared_ptr<ParameterSlot>>;

/// A handle to a learned tensor. An empty one stands for an undefined tensor.
class Parameter {
 public:
  Parameter() = default;
  explicit Parameter(std::shared_ptr<ParameterSlot> slot) : slot_(std::move(slot)) {}

  explicit operator bool() const { return slot_ != nullptr; }
  at::Tensor operator*() const { return slot_ ? slot_->tensor : at::Tensor(); }

 private:
  std::shared_ptr<ParameterSlot> slot_;
};

/// A parameter for each layer in which an encoding acts, by layer.
using LayerParameter = std::map<std::int64_t, Parameter>;

/// Declares parameters under a dotted prefix. Declaring allocates nothing.
class ParameterScope {
 public:
  ParameterScope(ParameterList& list, std::int64_t layers);

  ParameterScope nested(const std::string& name) const;
  ParameterScope restricted_to(std::vector<std::int64_t> layers) const;
  ParameterScope with_fan_in(FanIn fan_in) const;
  const std::vector<std::int64_t>& layers() const { return layers_; }
  /// Multiplies the learning rate of all that has been declared in this scope.
  void scale_rates(double factor) const;

  Parameter declare(const std::string& name, const std::vector<std::int64_t>& shape,
                    const Init& init, Role role = Role::other) const;
  /// Declares a Transformer block's weight as a stack of matrices; matrix i is [rows[i], columns].
  Parameter declare_matrices(const std::string& name, const std::vector<std::int64_t>& rows,
                             std::int64_t columns, const Init& init) const;
  /// One named "layers.L.NAME" for each layer or, if `shared`, one named NAME for all.
  LayerParameter declare_by_layer(const std::string& name, const std::vector<std::int64_t>& shape,
                                  const Init& init, Role role = Role::other,
                                  bool shared = false) const;

 private:
  ParameterList* list_;
  std::string prefix_;
  std::vector<std::int64_t> layers_;
  FanIn fan_in_ = FanIn::fixed;
};

}  // namespace posweep
