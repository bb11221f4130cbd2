// sources_probe rows SAMPLE_BY FILE…  print each file's rows, or its fault, as a line of JSON
// sources_probe find REQUEST…         the same for sources; a request is a JSON object

#include <fmt/format.h>

#include "weft/base/ending.h"
#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/data/sources/data_source.h"
#include "weft/data/sources/row_source.h"
#include "weft/hub/settings.h"

namespace weft {
namespace {

template <typename Work>
Json or_error(const Work& work) {
  try {
    return work();
  } catch (const InputError& error) {
    return {{"error", error.what()}};
  }
}

Json read_rows(const std::string& file, const std::string& sample_by) {
  const auto source = open_rows(file, file, sample_by);
  for (const std::string& remark : source->remarks) log::warn("{}", remark);
  Json rows = Json::array();
  while (const auto raw = source->next()) {
    Json row = or_error([&] { return Json{{"row", source->parse(*raw)}}; });
    row["place"] = fmt::format("{} {}", source->unit(), raw->line);
    row["continues"] = raw->continues;
    rows.push_back(std::move(row));
  }
  return {{"rows", std::move(rows)}};
}

Json find(const Json& request) {
  HubSettings::use_cache(request.value("cache", ""));
  const DataSource source =
      find_source({request["name"], request.value("config", ""),
                   request.value("splits", std::vector<std::string>{"train"})});
  Json found = {{"pinned", source.pinned},
                {"config", source.config},
                {"split", source.split},
                {"other_splits", source.other_splits}};
  for (const DataFile& file : source.files) {
    found["files"].push_back(file.name);
    found["content_ids"].push_back(file.content_id);
    if (found["paths"].size() < request.value("fetch", 0U)) found["paths"].push_back(file.fetch());
  }
  return found;
}

}  // namespace
}  // namespace weft

int main(int argc, char** argv) {
  using namespace weft;
  const std::vector<std::string> words(argv + 1, argv + argc);
  const bool finds = words.at(0) == "find";
  for (size_t index = finds ? 1 : 2; index < words.size(); ++index) {
    const Json result = or_error([&] {
      return finds ? find(Json::parse(words[index])) : read_rows(words[index], words[1]);
    });
    fmt::println("{}", result.dump(-1, ' ', false, Json::error_handler_t::replace));
  }
  end_process(0);
}
