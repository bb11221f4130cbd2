#include <iterator>

#include "support.h"
#include "weft/base/format.h"
#include "weft/base/json.h"
#include "weft/base/range.h"

namespace weft {
namespace {

TEST(AtomicFile, LeavesTheOldFileWhenItIsNotCommitted) {
  const ScratchFolder folder;
  const Path path = folder.write("file", "old");
  AtomicFile(path).write("new");
  EXPECT_EQ(read_file(path), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(InputFile, NamesAFileThatIsMissingOrShort) {
  const ScratchFolder folder;
  EXPECT_THAT([&] { read_file(folder.path() / "absent"); }, rejects_with("absent", "No such file"));
  std::string bytes(4, ' ');
  EXPECT_THAT([&] { InputFile(folder.write("short", "abc")).read(0, bytes); },
              rejects_with("short", "byte 3"));
}

TEST(Json, NamesThePlaceOfAFault) {
  EXPECT_THAT([] { parse_json("{\"a\": 1,\n \"b\": ]}", "x.json"); },
              rejects_with("x.json", "line 2, column 7"));
  EXPECT_THAT([] { parse_json(std::string("{}\0{}", 5), "x"); }, rejects_with("NUL"));
}

TEST(Json, RefusesDeepNestingButNotBracketsInStrings) {
  const std::string brackets(1000, '[');
  EXPECT_THAT([&] { parse_json(brackets, "x"); }, rejects_with("128 levels"));
  EXPECT_EQ(parse_json("\"\\\"" + brackets + "\"", "x"), "\"" + brackets);
}

TEST(Format, WritesNumbersForPeople) {
  EXPECT_EQ(counted(1234567, "row"), "1,234,567 rows");
  EXPECT_EQ(format_bytes(999'600), "1 MB");
  EXPECT_EQ(format_bytes(1'250'000'000), "1.25 GB");
  EXPECT_EQ(format_duration(185), "3m05s");
  EXPECT_EQ(format_duration(7800), "2h10m");
}

TEST(EvenPart, CoversEverySizeWithoutGaps) {
  for (int size = 0; size < 12; ++size) {
    for (int parts = 1; parts < 7; ++parts) {
      int64_t end = 0;
      for (int index = 0; index < parts; ++index) {
        const Range part = even_part(size, parts, index);
        EXPECT_EQ(part.begin, end);
        EXPECT_THAT(part.size(), testing::AnyOf(size / parts, size / parts + 1));
        end = part.end;
      }
      EXPECT_EQ(end, size);
    }
  }
}

}  // namespace
}  // namespace weft
