#include "launch/command.h"

namespace posweep {

int exit_code_of(const std::exception& error) {
  return dynamic_cast<const InputError*>(&error) != nullptr ? kExitBadInput : kExitFailed;
}

std::string Invocation::text(const std::string& name, const std::string& fallback) const {
  return has(name) ? all(name).back() : fallback;
}

std::int64_t Invocation::integer(const std::string& name, std::int64_t fallback) const {
  return has(name) ? Config::text(text(name)).as_integer(name) : fallback;
}

double Invocation::number(const std::string& name, double fallback) const {
  return has(name) ? Config::text(text(name)).as_number(name) : fallback;
}

}  // namespace posweep
