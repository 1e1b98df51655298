#include "support/errors.h"

namespace posweep {

std::string Location::text() const { return line > 0 ? file + ":" + std::to_string(line) : file; }

InputError::InputError(const std::string& message) : std::runtime_error(message) {}

InputError::InputError(const Location& where, const std::string& message)
    : std::runtime_error(where.file.empty() ? message : where.text() + ": " + message) {}

}  // namespace posweep
