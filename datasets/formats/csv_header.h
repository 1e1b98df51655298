#pragma once

#include <string_view>

namespace posweep {

/// Whether `line` is the header of several columns, one of which is `text_field`. This is asked of
/// every text file, so it must not need Python.
bool is_csv_header(std::string_view line, std::string_view text_field);

}  // namespace posweep
