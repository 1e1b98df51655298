#include "encodings/table.h"

namespace posweep {

// Each is defined in the file of its name under types/.
EncodingType none_encoding();
EncodingType learned_encoding();
EncodingType sinusoidal_encoding();
EncodingType coupled_encoding();
EncodingType rope_encoding();
EncodingType carope_encoding();
EncodingType xpos_encoding();
EncodingType alibi_encoding();
EncodingType t5_encoding();
EncodingType kerple_encoding();
EncodingType sandwich_encoding();
EncodingType fire_encoding();
EncodingType shaw_encoding();
EncodingType transformer_xl_encoding();
EncodingType deberta_encoding();
EncodingType cope_encoding();
EncodingType dape_encoding();
EncodingType fox_encoding();
EncodingType path_encoding();
EncodingType pope_encoding();
EncodingType stick_breaking_encoding();
EncodingType scalable_softmax_encoding();
EncodingType temperature_encoding();
EncodingType hybrid_encoding();

std::vector<EncodingType>& encoding_types() {
  static std::vector<EncodingType> types = {none_encoding(),
                                            learned_encoding(),
                                            sinusoidal_encoding(),
                                            coupled_encoding(),
                                            rope_encoding(),
                                            carope_encoding(),
                                            xpos_encoding(),
                                            alibi_encoding(),
                                            t5_encoding(),
                                            kerple_encoding(),
                                            sandwich_encoding(),
                                            fire_encoding(),
                                            shaw_encoding(),
                                            transformer_xl_encoding(),
                                            deberta_encoding(),
                                            cope_encoding(),
                                            dape_encoding(),
                                            fox_encoding(),
                                            path_encoding(),
                                            pope_encoding(),
                                            stick_breaking_encoding(),
                                            scalable_softmax_encoding(),
                                            temperature_encoding(),
                                            hybrid_encoding()};
  return types;
}

}  // namespace posweep
