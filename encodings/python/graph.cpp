#include "encodings/python/graph.h"

#include <ATen/ScalarOps.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "support/errors.h"
#include "support/numbers.h"

namespace posweep::python {
namespace {

using Values = std::vector<at::Tensor>;
using Argument = std::function<c10::IValue(const Values&)>;

std::size_t index_at(const Config& argument) { return std::stoul(argument.scalar().substr(1)); }

c10::IValue scalar_at(const Config& argument, at::Device device) {
  const std::string text = argument.scalar().substr(1);
  switch (argument.scalar().at(0)) {
    case 'i':
      return static_cast<std::int64_t>(std::stoll(text));
    case 'f':
      return number_at(argument);
    case 'c':
      return c10::complex<double>(std::stod(text), std::stod(text.substr(text.find(' '))));
    case 'b':
      return text == "1";
    case 's':
      return text;
    case 'd':
      return device;
    default:
      return {};
  }
}

/// The trace does not fix the C++ type of a number or a list, so the operator's schema supplies it.
Argument read_argument(const Config& given, c10::TypePtr type, at::Device device) {
  if (const auto optional = type->cast<c10::OptionalType>()) {
    type = optional->getElementType();
  }
  if (const auto list = type->cast<c10::ListType>(); list && given.scalar() != "n") {
    std::vector<Argument> items;
    for (const Config& item : given.as_list()) {
      items.push_back(read_argument(item, list->getElementType(), device));
    }
    return [items, element = list->getElementType()](const Values& values) {
      c10::impl::GenericList made(element);
      for (const Argument& item : items) {
        made.push_back(item(values));
      }
      return c10::IValue(made);
    };
  }
  if (given.scalar().starts_with('t')) {
    return [index = index_at(given)](const Values& values) { return c10::IValue(values[index]); };
  }
  c10::IValue fixed = scalar_at(given, device);
  if (type->kind() == c10::TypeKind::TensorType && fixed.isScalar()) {
    fixed = at::native::wrapped_scalar_tensor(fixed.toScalar());
  } else if (type->kind() == c10::TypeKind::FloatType && fixed.isScalar()) {
    fixed = fixed.toScalar().toDouble();
  }
  return [fixed](const Values& /*values*/) { return fixed; };
}

void append_tensors(const c10::IValue& result, Values& tensors) {
  if (result.isTensor()) {
    tensors.push_back(result.toTensor());
  } else if (result.isTensorList()) {
    std::ranges::move(result.toTensorVector(), std::back_inserter(tensors));
  }
}

}  // namespace

struct Graph::Node {
  std::string input;
  at::Tensor constant;
  std::optional<c10::OperatorHandle> operation;
  std::vector<Argument> arguments;
  bool differentiable = true;
  std::string line;  // of the user's file
  std::vector<std::size_t> outputs;
};

Graph::Graph(const Reply& reply, at::Device device)
    : values_(reply.fields.at("values").as_integer("")), result_(reply.fields.at("result")) {
  for (const Config& given : reply.fields.at("nodes").items()) {
    Node& node = nodes_.emplace_back();
    for (const Config& number : given.at("out").items()) {
      node.outputs.push_back(number.as_integer(""));
    }
    if (const Config* input = given.find("input")) {
      node.input = input->scalar();
    } else if (const Config* constant = given.find("constant")) {
      node.constant = reply.tensor(*constant).to(device);
    } else {
      const auto operation = c10::Dispatcher::singleton().findSchemaOrThrow(
          given.at("op").scalar().c_str(), given.at("overload").scalar().c_str());
      for (const Config& argument : given.at("args").items()) {
        node.arguments.push_back(read_argument(
            argument, operation.schema().arguments().at(node.arguments.size()).type(), device));
      }
      node.operation = operation;
      node.line = given.at("line").scalar();
      node.differentiable = given.at("grad").scalar() == "1";
    }
  }
}

Graph::~Graph() = default;

Values Graph::replay(const std::function<at::Tensor(const std::string&)>& input) const {
  Values values(values_);
  c10::Stack stack;
  for (const Node& node : nodes_) {
    if (!node.operation) {
      values[node.outputs[0]] = node.constant.defined() ? node.constant : input(node.input);
      continue;
    }
    stack.clear();
    for (const Argument& argument : node.arguments) {
      stack.push_back(argument(values));
    }
    const c10::AutoGradMode mode(c10::GradMode::is_enabled() && node.differentiable);
    try {
      node.operation->callBoxed(stack);
    } catch (const c10::IndexError& error) {
      throw InputError(fmt::format("line {}: {}", node.line, error.what_without_backtrace()));
    } catch (c10::Error& error) {  // Callers tell a lack of memory by its type, which must stay.
      error.add_context(fmt::format("in line {} of the encoding's file", node.line));
      throw;
    }
    Values results;
    for (const c10::IValue& result : stack) {
      append_tensors(result, results);
    }
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      values[node.outputs[i]] = results.at(i);
    }
  }
  return values;
}

at::Tensor tensor_at(const Config& argument, const Values& values) {
  return argument.scalar() == "n" ? at::Tensor() : values.at(index_at(argument));
}

double number_at(const Config& argument) {
  return parse_exact(argument.scalar().substr(1)).value_or(std::nan(""));
}

}  // namespace posweep::python
