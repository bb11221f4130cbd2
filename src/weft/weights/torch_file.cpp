#include "weft/weights/torch_file.h"

#include <algorithm>
#include <map>

#include "weft/base/format.h"
#include "weft/weights/state_dict.h"
#include "weft/weights/zip_archive.h"

namespace weft::torch_file {
namespace {

struct Contents {
  std::vector<PickledTensor> tensors;
  std::map<std::string, Range> storages;  ///< each storage's byte range, by its key
};

Contents read_archive(const InputFile& file) {
  const ZipArchive archive(file);
  if (archive.has("byteorder")) {
    const Range record = archive.find("byteorder");
    if (FileCursor(file, record).text(record.size()) != "little") {
      reject("{} is not marked as little-endian.\nLoad it with torch.load here, and save it again.",
             file.path().string());
    }
  }
  FileCursor cursor(file, archive.find("data.pkl"));
  pickle::Reader reader(is_state_dict_global);
  Contents contents{read_state_dict(reader.read(cursor), file.path())};
  for (const PickledTensor& tensor : contents.tensors) {
    contents.storages[tensor.storage] = archive.find("data/" + tensor.storage);
  }
  return contents;
}

/// The format before torch 1.6 has five pickles: a magic number, a version, system information, the
/// object, and the keys of its storages. Then comes each storage, preceded by its number of
/// elements, always little-endian.
Contents read_sequence(const InputFile& file) {
  constexpr std::string_view magic_number = "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
  constexpr int64_t version = 1001;
  FileCursor cursor(file, {0, file.size()});
  pickle::Reader reader(is_state_dict_global);
  const bool is_pickle = start_of(file, 1) == "\x80";
  if (!is_pickle || reader.read(cursor).text != magic_number ||
      reader.read(cursor).integer != version) {
    damaged(file.path(), "not a file that torch.save wrote");
  }
  reader.read(cursor);
  Contents contents{read_state_dict(reader.read(cursor), file.path())};

  std::map<std::string_view, const PickledTensor*> users;
  for (const PickledTensor& tensor : contents.tensors) users[tensor.storage] = &tensor;
  for (const pickle::Value* key : reader.read(cursor).items) {
    const auto user = users.find(key->text);
    if (user == users.end() ||
        std::cmp_not_equal(cursor.little_endian(8), user->second->storage_elements)) {
      damaged(file.path(), "storage {} is not the one that its pickle describes",
              excerpt(key->text));
    }
    contents.storages[key->text] = cursor.skip(user->second->storage_bytes);
  }
  return contents;
}

}  // namespace

std::vector<FileTensor> read_tensors(const std::shared_ptr<const InputFile>& file) {
  refuse_lfs_pointer(*file);
  Contents contents = ZipArchive::starts(*file) ? read_archive(*file) : read_sequence(*file);
  std::vector<FileTensor> tensors;
  for (const PickledTensor& tensor : contents.tensors) {
    const Range storage = contents.storages[tensor.storage];
    if (storage.size() != tensor.storage_bytes) {
      damaged(file->path(), "the storage of tensor {:?} has {} bytes, and should have {}",
              tensor.info.name, format_count(storage.size()), format_count(tensor.storage_bytes));
    }
    tensors.push_back({tensor.info, file, {tensor.bytes.shifted(storage.begin)}, tensor.strides});
  }
  return tensors;
}

}  // namespace weft::torch_file
