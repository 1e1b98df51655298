#pragma once

#include "encodings/table.h"

namespace posweep {

/// The whole of `posweep`; returns its exit code. An outside project calls this from its own
/// main(), with encodings of its own added to built_in_encodings().
int run_program(int argc, const char* const* argv, const EncodingTable& encodings);

}  // namespace posweep
