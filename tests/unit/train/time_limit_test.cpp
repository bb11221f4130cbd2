#include "weft/train/time_limit.h"

#include <gtest/gtest.h>

#include "support.h"

namespace weft {
namespace {

TEST(TimeLimit, LeavesTimeForUploadsAtTheSpeedThatWasLastSeen) {
  const ScratchFolder folder;
  TimeLimit limit(36000, Stopwatch(), folder.path(), /*crosses_hosts=*/false);
  const auto seconds_for = [&](int64_t uploaded) {
    return limit.seconds_for_work(0, 0) - limit.seconds_for_work(0, uploaded);
  };
  // The clock runs on between the two calls.
  EXPECT_NEAR(seconds_for(60'000'000'000), 3000, 10);
  limit.note_upload(90e6);
  EXPECT_NEAR(seconds_for(60'000'000'000), 1000, 10);
}

}  // namespace
}  // namespace weft
