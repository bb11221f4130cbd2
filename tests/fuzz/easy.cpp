// The input is one of EasyDeL's files.

#include "tensors.h"
#include "weft/weights/easy_file.h"

void weft::fuzz::try_input(std::string_view bytes) {
  const EasyFile file = read_easy_file(as_file(bytes));
  for (const auto& [name, array] : file.arrays) read_values(array);
}
