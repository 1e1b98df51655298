#include "launch/cli/command.h"

namespace posweep {

std::string Invocation::text(const std::string& name, const std::string& default_value) const {
  return has(name) ? all(name).back() : default_value;
}

std::int64_t Invocation::integer(const std::string& name, std::int64_t default_value,
                                 Range range) const {
  return has(name) ? as_options(name, text(name)).integer(name, default_value, range, "")
                   : default_value;
}

double Invocation::number(const std::string& name, double default_value, Range range) const {
  return has(name) ? as_options(name, text(name)).number(name, default_value, range, "")
                   : default_value;
}

std::string Invocation::choice(const std::string& name,
                               const std::vector<std::string>& choices) const {
  return as_options(name, text(name, choices[0])).choice(name, choices, "");
}

int Invocation::threads(int default_value) const {
  const auto count = static_cast<int>(integer("--threads", 0, Range::between(0, 1e6)));
  return count > 0 ? count : default_value;
}

Options as_options(const std::string& name, const std::string& value) {
  return {Config::map({{name, Config::text(value)}}), ""};
}

}  // namespace posweep
