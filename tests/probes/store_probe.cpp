// store_probe open MODEL REVISION                  print the source as JSON
// store_probe fetch MODEL REVISION                 the same, after fetching the weights
// store_probe list FOLDER                          print each tensor's name, type, shape and file
// store_probe rows FOLDER NAME BEGIN END           write those rows as raw float64
// store_probe copy FOLDER TARGET TYPE SHARD_BYTES  write the weights anew; TYPE may be "same"
// store_probe refuse-models MODEL…                 print the InputError that each one gets
// store_probe refuse-weights FOLDER…               the same for folders of weights

#include <cstdio>
#include <map>

#include <ATen/ops/empty.h>
#include <fmt/ranges.h>

#include "weft/base/ending.h"
#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/job/model_source.h"
#include "weft/weights/weight_reader.h"
#include "weft/weights/weight_writer.h"

namespace weft {
namespace {

void open(const std::string& model, const std::string& revision, bool fetch) {
  const ModelSource source = ModelSource::open(model, revision);
  if (fetch) source.fetch_weights();
  fmt::println(R"({{"folder": {:?}, "config_file": {:?}, "has_weights": {}, "commit": {:?}}})",
               source.folder().string(), source.config_file().string(), source.has_weights(),
               source.commit());
}

void list(const WeightReader& reader) {
  for (const auto& [name, dtype, shape] : reader.list()) {
    fmt::println("[{:?}, {:?}, {}, {:?}]", name, c10::toString(dtype), shape,
                 reader.file_of(name).filename().string());
  }
}

void print_rows(const WeightReader& reader, const std::string& name, Range rows) {
  Shape shape{0};
  for (const TensorInfo& tensor : reader.list()) {
    if (tensor.name == name) shape = tensor.shape;
  }
  shape.at(0) = rows.size();
  const Tensor values = at::empty(shape, at::kDouble);
  reader.read_rows(name, rows, values);
  if (!rows.empty()) std::fwrite(values.data_ptr(), 1, values.nbytes(), stdout);
}

void copy(const WeightReader& reader, const Path& target, const std::string& type,
          int64_t shard_bytes) {
  const std::map<std::string, DType> types{{"float32", at::kFloat}, {"bfloat16", at::kBFloat16}};
  std::vector<TensorInfo> written = reader.list();
  for (TensorInfo& tensor : written) {
    if (type != "same") tensor.dtype = types.at(type);
  }
  WeightWriter writer(target, written, shard_bytes);
  for (const auto& [name, dtype, shape] : reader.list()) {
    const Tensor values = at::empty(shape, dtype);
    reader.read_rows(name, {0, shape.empty() ? 1 : shape[0]}, values);
    writer.write(values);
  }
  writer.finish();
}

void print_refusals(std::span<const std::string> inputs, bool are_models) {
  std::vector<std::string> messages;
  for (const std::string& input : inputs) {
    try {
      if (are_models) {
        ModelSource::open(input, "");
      } else {
        WeightReader(input).list();
      }
      messages.emplace_back();
    } catch (const InputError& error) {
      messages.emplace_back(error.what());
    }
  }
  fmt::println("{}", messages);
}

void run(const std::vector<std::string>& words) {
  const std::string& command = words.at(0);
  if (command == "open" || command == "fetch") {
    open(words.at(1), words.at(2), command == "fetch");
    return;
  }
  if (command == "tokenizer") {
    fmt::println("{:?}", open_tokenizer(words.at(1), words.at(2)).folder.string());
    return;
  }
  if (command.starts_with("refuse-")) {
    print_refusals(std::span(words).subspan(1), command == "refuse-models");
    return;
  }
  const WeightReader reader(words.at(1));
  if (command == "list") {
    list(reader);
  } else if (command == "rows") {
    print_rows(reader, words.at(2), {std::stoll(words.at(3)), std::stoll(words.at(4))});
  } else if (command == "copy") {
    copy(reader, words.at(2), words.at(3), std::stoll(words.at(4)));
  } else {
    fail("unknown command {}", command);
  }
}

}  // namespace
}  // namespace weft

int main(int argc, char** argv) {
  try {
    weft::run({argv + 1, argv + argc});
    weft::end_process(0);
  } catch (const std::exception& error) {
    weft::log::write(weft::log::Level::error, error.what());
    weft::end_process(dynamic_cast<const weft::InputError*>(&error) != nullptr ? 2 : 1);
  }
}
