// Encodes rows under many chat templates in one process. Reads one JSON request per line:
//   {"folder" of a tokenizer, "source" of a template, "special" tokens to add, "stops" as ids,
//   "rows"}
// and answers with {"end_tokens" as ids, "rows"}. Each of those is a list of {"ids", "labels"}, or
// the message with which it was refused.

#include <iostream>

#include "weft/data/row_encoder.h"

namespace weft {
namespace {

Json encode(const RowEncoder& encoder, const Json& row) {
  try {
    Json examples = Json::array();
    for (const EncodedExample& each : encoder.encode(row, detect_shape(row, {}, "auto")).examples) {
      examples.push_back({{"ids", each.ids}, {"labels", each.labels}});
    }
    return examples;
  } catch (const InputError& error) {
    return error.what();
  }
}

Json respond(const Json& request) {
  const ModelText text({.folder = request["folder"].get<std::string>(),
                        .template_name = "the template",
                        .template_source = request["source"],
                        .stop_tokens = request["stops"],
                        .new_special_tokens = request["special"],
                        .time = "2025-07-26"});
  const RowEncoder encoder(text, text.tokenizer().size(), {});
  Json response = {{"end_tokens", text.end_tokens()}};
  for (const Json& row : request["rows"]) response["rows"].push_back(encode(encoder, row));
  return response;
}

}  // namespace
}  // namespace weft

int main() {
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << weft::respond(weft::parse_json(line, "the request")).dump() << '\n' << std::flush;
  }
}
