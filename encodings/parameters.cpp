#include "encodings/parameters.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <stdexcept>

namespace posweep {

std::int64_t ParameterSlot::size() const {
  return std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies{});
}

ParameterScope::ParameterScope(ParameterList& list, std::int64_t layers)
    : list_(&list), layers_(static_cast<std::size_t>(layers)) {
  std::iota(layers_.begin(), layers_.end(), 0);
}

ParameterScope ParameterScope::nested(const std::string& name) const {
  ParameterScope scope = *this;
  scope.prefix_ += name + ".";
  return scope;
}

ParameterScope ParameterScope::restricted_to(std::vector<std::int64_t> layers) const {
  ParameterScope scope = *this;
  scope.layers_ = std::move(layers);
  return scope;
}

ParameterScope ParameterScope::with_fan_in(FanIn fan_in) const {
  ParameterScope scope = *this;
  scope.fan_in_ = fan_in;
  return scope;
}

void ParameterScope::scale_rates(double factor) const {
  for (const auto& slot : *list_) {
    slot->scales.rate *= slot->name.starts_with(prefix_) ? factor : 1;
  }
}

Parameter ParameterScope::declare(const std::string& name, const std::vector<std::int64_t>& shape,
                                  const Init& init, Role role) const {
  const std::string full_name = prefix_ + name;
  if (std::ranges::any_of(*list_, [&](const auto& slot) { return slot->name == full_name; })) {
    throw std::logic_error("the parameter " + full_name + " is declared twice");
  }
  list_->push_back(std::make_shared<ParameterSlot>(ParameterSlot{full_name, shape, init, role}));
  list_->back()->fan_in = fan_in_;
  return Parameter(list_->back());
}

Parameter ParameterScope::declare_matrices(const std::string& name,
                                           const std::vector<std::int64_t>& rows,
                                           std::int64_t columns, const Init& init) const {
  Parameter declared =
      declare(name, {std::reduce(rows.begin(), rows.end()), columns}, init, Role::matrix);
  list_->back()->stacked_rows = rows;
  return declared;
}

LayerParameter ParameterScope::declare_by_layer(const std::string& name,
                                                const std::vector<std::int64_t>& shape,
                                                const Init& init, Role role, bool shared) const {
  const Parameter common = shared ? declare(name, shape, init, role) : Parameter();
  LayerParameter by_layer;
  for (const std::int64_t layer : layers_) {
    by_layer[layer] =
        shared ? common
               : declare("layers." + std::to_string(layer) + "." + name, shape, init, role);
  }
  return by_layer;
}

}  // namespace posweep
