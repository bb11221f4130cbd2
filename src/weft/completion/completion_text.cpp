#include "weft/completion/completion_text.h"

#include <algorithm>

namespace weft {

std::string CompletionText::extend(const std::string& text, bool is_last) {
  held_ += text;
  size_t end = held_.size();
  for (const std::string& stop : stops_) end = std::min(end, held_.find(stop));
  is_stopped_ = end < held_.size();
  if (!is_stopped_ && !is_last) {
    const auto may_start_at = [&](size_t at) {
      return std::ranges::any_of(stops_, [&](const std::string& stop) {
        return stop.starts_with(std::string_view(held_).substr(at));
      });
    };
    for (end = 0; end < held_.size() && !may_start_at(end);) ++end;
  }
  std::string final_text = held_.substr(0, end);
  held_.erase(0, end);
  return final_text;
}

}  // namespace weft
