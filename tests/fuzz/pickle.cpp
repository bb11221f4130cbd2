// The input is a pytorch_model.bin, as a zip archive or in the older format.

#include "tensors.h"
#include "weft/weights/torch_file.h"

void weft::fuzz::try_input(std::string_view bytes) {
  const auto file = std::make_shared<const InputFile>(as_file(bytes));
  for (const FileTensor& tensor : torch_file::read_tensors(file)) read_values(tensor);
}
