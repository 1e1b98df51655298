#include "trainer/kernels/gpu/launcher.h"

#include <utility>

#include "support/yaml.h"

namespace posweep::gpu {
namespace {

bool fits(const Argument& argument, const Launcher::Parameter& parameter,
          at::ScalarType narrow_type) {
  if (const auto* x = std::get_if<at::Tensor>(&argument)) {
    static const std::map<std::string, at::ScalarType> types = {{"*bf16", at::kBFloat16},
                                                                {"*fp32", at::kFloat},
                                                                {"*fp64", at::kDouble},
                                                                {"*i64", at::kLong}};
    const auto type = types.find(parameter.type);
    return type != types.end() &&
           (!x->defined() ||
            (x->scalar_type() == (type->second == at::kBFloat16 ? narrow_type : type->second) &&
             !x->is_cpu() && x->is_contiguous() &&
             x->storage_offset() * x->element_size() % parameter.multiple == 0));
  }
  if (const auto* number = std::get_if<std::int64_t>(&argument)) {
    return *number % parameter.multiple == 0 &&
           (parameter.type == "i64" ||
            (parameter.type == "i32" && std::in_range<std::int32_t>(*number)));
  }
  return parameter.type == "fp32";
}

}  // namespace

Launcher::Launcher(std::string_view index, at::ScalarType narrow_type) : narrow_type_(narrow_type) {
  const Config all = parse_yaml(std::string(index), "the index of GPU kernels");
  for (const auto& [name, entry] : all.entries()) {
    Kernel& kernel = kernels_[name] = {.name = name, .entry = entry};
    for (const Config& parameter : entry.at("parameters").items()) {
      kernel.parameters.push_back({parameter.at("name").scalar(), parameter.at("type").scalar(),
                                   parameter.at("multiple").as_integer("multiple")});
    }
  }
}

std::int64_t Launcher::constant(const std::string& kernel, std::string_view name) const {
  return kernels_.at(kernel).entry.at("constants").at(name).as_integer(name);
}

void Launcher::launch(const std::string& kernel, std::int64_t programs,
                      const Arguments& arguments) const {
  const Kernel& found = kernels_.at(kernel);
  std::vector<Argument> ordered;
  for (const Parameter& parameter : found.parameters) {
    const auto given = arguments.find(parameter.name);
    TORCH_CHECK(given != arguments.end() && fits(given->second, parameter, narrow_type_),
                "the kernel ", kernel, " cannot take its argument ", parameter.name);
    ordered.push_back(given->second);
  }
  TORCH_CHECK(std::in_range<std::int32_t>(programs), "too much work for the kernel ", kernel);
  if (programs > 0) {
    start(found, programs, ordered);
  }
}

}  // namespace posweep::gpu
