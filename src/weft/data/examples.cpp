#include "weft/data/examples.h"

#include <ATen/ops/empty.h>

#include "weft/base/error.h"
#include "weft/weights/digest.h"

namespace weft {
namespace {

Tensor as_tensor(const Indices& values) {
  Tensor tensor = at::empty({std::ssize(values)}, at::kLong);
  std::ranges::copy(values, tensor.data_ptr<int64_t>());
  return tensor;
}

Indices as_indices(const Tensor& tensor) {
  const auto* first = tensor.const_data_ptr<int64_t>();
  return {first, first + tensor.numel()};
}

}  // namespace

Examples::Examples(std::vector<Part> parts) : parts_(std::move(parts)) {
  for (const Part& part : parts_) {
    size_ += std::ssize(part.tokens->entries());
    tokens_ += part.tokens->tokens();
    targets_ += part.tokens->targets();
  }
}

Examples Examples::select(Indices chosen, Indices row_ends) const {
  Examples selection;
  if (chosen.empty()) return selection;
  for (int64_t& index : chosen) {
    selection.tokens_ += entry(index).length;
    selection.targets_ += entry(index).targets;
    if (!chosen_.empty()) index = chosen_[index];
  }
  selection.parts_ = parts_;
  selection.size_ = std::ssize(chosen);
  selection.chosen_ = std::move(chosen);
  selection.row_ends_ = std::move(row_ends);
  return selection;
}

std::pair<const Examples::Part*, const TokenEntry*> Examples::find(int64_t index) const {
  int64_t rest = chosen_.empty() ? index : chosen_[index];
  for (const Part& part : parts_) {
    const auto entries = part.tokens->entries();
    if (rest < std::ssize(entries)) return {&part, &entries[rest]};
    rest -= std::ssize(entries);
  }
  fail("there is no example {} among {}.", index, size_);
}

ExampleView Examples::operator[](int64_t index) const {
  const auto [part, entry] = find(index);
  return part->tokens->view(*entry);
}

Examples Examples::in_memory(std::span<const ExampleView> examples) {
  return Examples({{TokenFile::in_memory(examples)}});
}

Json Examples::fields(int64_t index) const {
  const auto [part, entry] = find(index);
  return part->tokens->fields(*entry);
}

Origin Examples::origin(int64_t index) const {
  const auto [part, entry] = find(index);
  return {part->files.at(entry->file), part->units.at(entry->file), entry->line};
}

int64_t Examples::tokens_in_row(int64_t row) const {
  const Range range = in_row(row);
  int64_t tokens = 0;
  for (int64_t index = range.begin; index < range.end; ++index) tokens += entry(index).length;
  return tokens;
}

Range Examples::in_row(int64_t row) const {
  if (!is_packed()) return {row, row + 1};
  return {row == 0 ? 0 : row_ends_[row - 1], row_ends_[row]};
}

Indices Examples::in_rows(std::span<const int64_t> rows) const {
  Indices indices;
  for (const int64_t row : rows) {
    const Range range = in_row(row);
    for (int64_t index = range.begin; index < range.end; ++index) indices.push_back(index);
  }
  return indices;
}

std::string Examples::digest() const {
  if (parts_.size() == 1 && chosen_.empty()) return parts_.front().tokens->digest();
  Digest digest;
  for (const Part& part : parts_) digest.add(std::span<const char>(part.tokens->digest()));
  digest.add(std::span(chosen_));
  digest.add(std::span(row_ends_));
  return digest.text();
}

Json Examples::describe_parts() const {
  Json parts = Json::array();
  for (const Part& part : parts_) {
    parts.push_back({{"path", part.tokens->shared_path().string()},
                     {"digest", part.tokens->digest()},
                     {"files", part.files},
                     {"units", part.units}});
  }
  return parts;
}

Tensors Examples::to_tensors() const { return {as_tensor(chosen_), as_tensor(row_ends_)}; }

Examples Examples::from_parts(const Json& parts, std::span<const Tensor> tensors) {
  std::vector<Part> opened;
  for (const Json& part : parts) {
    const std::string path = part["path"];
    auto tokens = TokenFile::open(path);
    if (!tokens || part["digest"].get<std::string>() != tokens->digest()) {
      fail(
          "cannot read the tokens that another process of this host has put in {}.\n"
          "Choose a --cache_dir that all of them can read.",
          path);
    }
    opened.push_back({std::move(tokens), part["files"], part["units"]});
  }
  const Examples all(std::move(opened));
  return tensors[0].numel() == 0 ? all : all.select(as_indices(tensors[0]), as_indices(tensors[1]));
}

}  // namespace weft
