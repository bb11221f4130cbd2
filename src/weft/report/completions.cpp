#include "weft/report/completions.h"

#include <fstream>
#include <mutex>

#include "weft/weights/file_names.h"

namespace weft {
namespace {

std::mutex groups_mutex;
std::map<int64_t, Json> groups_by_step;

}  // namespace

bool has_completions_log(const Path& folder) {
  std::ifstream file(folder / completions_file);
  std::string text;
  std::getline(file, text);
  if (!file.is_open()) return false;
  const bool starts_with_step = text.starts_with(R"({"step":)");
  // A killed run may have left half a line.
  if (file.eof()) return text.empty() || starts_with_step;
  return starts_with_step && text.find(R"("prompt_ids":)") != std::string::npos;
}

void append_completions(const Path& folder, int64_t step, const Json& samples) {
  std::ofstream file(folder / completions_file, std::ios::app);
  for (const Json& sample : samples) {
    Json line = {{"step", step}};
    line.update(sample);
    file << line.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n';
  }
  if (!(file << std::flush)) cannot_write(folder / completions_file);
}

void keep_completions_until(const Path& folder, int64_t step) {
  if (!has_completions_log(folder)) return;
  std::ifstream file(folder / completions_file);
  size_t kept = 0;
  for (std::string text; std::getline(file, text) && !file.eof(); kept += text.size() + 1) {
    const Json line = Json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (!line.contains("step") || line["step"] > step) break;
  }
  std::filesystem::resize_file(folder / completions_file, kept);
}

void note_groups(int64_t step, const Json& samples, int64_t group_size) {
  constexpr size_t groups_kept = 3;
  constexpr size_t steps_kept = 3;
  const auto advantage = [](const Json& sample) { return sample["advantage"].get<double>(); };
  std::vector<std::pair<const Json*, const Json*>> groups;
  for (auto first = samples.begin(); first != samples.end(); first += group_size) {
    const auto [worst, best] = std::minmax_element(
        first, first + group_size,
        [&](const Json& one, const Json& other) { return advantage(one) < advantage(other); });
    groups.emplace_back(&*best, &*worst);
  }
  // Groups with unequal rewards come first.
  std::ranges::stable_partition(groups,
                                [&](const auto& group) { return advantage(*group.first) > 0; });
  groups.resize(std::min(groups.size(), groups_kept));
  Json shown = Json::array();
  for (const auto& [best, worst] : groups) {
    shown.push_back(*best);
    shown.push_back({{"completion", worst->at("completion")}, {"reward", worst->at("reward")}});
  }
  const std::scoped_lock lock(groups_mutex);
  groups_by_step[step] = std::move(shown);
  if (groups_by_step.size() > steps_kept) groups_by_step.erase(groups_by_step.begin());
}

std::map<int64_t, Json> recent_groups() {
  const std::scoped_lock lock(groups_mutex);
  return groups_by_step;
}

}  // namespace weft
