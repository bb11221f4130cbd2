#include "weft/store/output_folder.h"

#include "support.h"

namespace weft {
namespace {

TEST(OutputFolder, KeepsBothModelsWhenAnotherAppearsMeanwhile) {
  const ScratchFolder folder;
  {
    OutputFolder output(folder.path(), false);
    write_file(output.stage() / "model.safetensors", "ours");
    folder.write("model.safetensors", "theirs");
    EXPECT_THAT([&] { output.publish(); },
                testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr("left alone")));
  }
  std::vector<std::string> models;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder.path())) {
    if (entry.is_regular_file()) models.push_back(read_file(entry.path()));
  }
  EXPECT_THAT(models, testing::UnorderedElementsAre("ours", "theirs"));
  EXPECT_EQ(read_file(folder.path() / "model.safetensors"), "theirs");
}

TEST(OutputFolder, LeavesTheOldModelWhenSavingFails) {
  const ScratchFolder folder;
  const Path old = folder.write("model.safetensors", "old");
  write_file(OutputFolder(folder.path(), true).stage() / "model.safetensors", "half");
  EXPECT_EQ(read_file(old), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

}  // namespace
}  // namespace weft
