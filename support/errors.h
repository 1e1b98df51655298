#pragma once

#include <stdexcept>
#include <string>

namespace posweep {

/// Where a user wrote something. `file` may also be a flag, such as "--set train.lr=1".
struct Location {
  std::string file;
  int line = 0;  // from 1; 0 where there is none

  /// "sweep.yaml:12"
  std::string text() const;
};

/// A fault in what the user gave us: exit code 2. Every other exception gives exit code 1.
/// The message names the rule, the value received and the likely fix.
class InputError : public std::runtime_error {
 public:
  explicit InputError(const std::string& message);
  InputError(const Location& where, const std::string& message);
};

}  // namespace posweep
