#include "launch/cli/command.h"

namespace posweep {

std::string Invocation::text(const std::string& name, const std::string& fallback) const {
  return has(name) ? all(name).back() : fallback;
}

std::int64_t Invocation::integer(const std::string& name, std::int64_t fallback,
                                 Range range) const {
  return has(name) ? as_options(name, text(name)).integer(name, fallback, range, "") : fallback;
}

double Invocation::number(const std::string& name, double fallback, Range range) const {
  return has(name) ? as_options(name, text(name)).number(name, fallback, range, "") : fallback;
}

std::string Invocation::choice(const std::string& name,
                               const std::vector<std::string>& choices) const {
  return as_options(name, text(name, choices[0])).choice(name, choices, "");
}

int Invocation::threads(int fallback) const {
  const auto count = static_cast<int>(integer("--threads", 0, Range::between(0, 1e6)));
  return count > 0 ? count : fallback;
}

Options as_options(const std::string& name, const std::string& value) {
  return {Config::map({{name, Config::text(value)}}), ""};
}

}  // namespace posweep
