#include "encodings/table.h"

namespace posweep {

// Each is defined in the file of its name under types/.
EncodingType none_encoding();
EncodingType learned_encoding();
EncodingType sinusoidal_encoding();
EncodingType rope_encoding();
EncodingType alibi_encoding();
EncodingType t5_encoding();
EncodingType shaw_encoding();

EncodingTable built_in_encodings() {
  EncodingTable table;
  for (const auto describe : {none_encoding, learned_encoding, sinusoidal_encoding, rope_encoding,
                              alibi_encoding, t5_encoding, shaw_encoding}) {
    table.add(describe());
  }
  return table;
}

}  // namespace posweep
