#pragma once

#include <string>
#include <vector>

namespace posweep {

/// The command for `python -m posweep.MODULE ARGUMENTS`, in $POSWEEP_PYTHON or else the build's
/// interpreter. It takes the package that came with this program, whatever that Python has
/// installed, and files in the working folder shadow no module.
std::vector<std::string> python_module(const std::string& module,
                                       std::vector<std::string> arguments);

}  // namespace posweep
