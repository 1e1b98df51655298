#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "encodings/python/tracer.h"

namespace posweep::python {

/// One call of a hook, as the ATen operations that it made. Replaying them goes through autograd.
///
/// Tensors are numbered. A node gives some of them from an `input` by name, a `constant`, or an
/// `op` with all its `args`. An argument is a list, or a letter and a value: t for a tensor's
/// number, i, f, c, b and s for a number, flag or text, n for none, and d for the device.
class Graph {
 public:
  Graph(const Reply& reply, at::Device device);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  /// What the hook returned, as a tree of such arguments.
  const Config& result() const { return result_; }

  /// Its tensors by number. An index out of range is an InputError that names the line.
  std::vector<at::Tensor> replay(const std::function<at::Tensor(const std::string&)>& input) const;

 private:
  struct Node;

  std::size_t values_;
  std::vector<Node> nodes_;
  Config result_;
};

/// Undefined for none.
at::Tensor tensor_at(const Config& argument, const std::vector<at::Tensor>& values);
double number_at(const Config& argument);

}  // namespace posweep::python
