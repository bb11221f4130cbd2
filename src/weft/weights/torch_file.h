#pragma once

#include "weft/weights/file_tensor.h"

/// Lists the tensors in a file from torch.save, which holds a pickle that describes the tensors,
/// and their storages as raw bytes. Since torch 1.6 these are the records of a zip archive. Older
/// files concatenate them.
/// Checks that every tensor fits its storage, and every storage the file. Reads no tensor data.
namespace weft::torch_file {

/// Checks every tensor against its storage, and that against the file. Reads no values.
std::vector<FileTensor> read_tensors(const std::shared_ptr<const InputFile>& file);

}  // namespace weft::torch_file
