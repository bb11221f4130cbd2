#include "weft/checkpoint/output_folder.h"

#include "support.h"

namespace weft {
namespace {

TEST(OutputFolder, KeepsBothModelsWhenAnotherAppearsMeanwhile) {
  const ScratchFolder folder;
  {
    const OutputFolder output(folder.path());
    const StagedFolder staged(folder.path() / "model");
    write_file(staged.path() / "model.safetensors", "ours");
    folder.write("model.safetensors", "theirs");
    EXPECT_THAT([&] { output.publish(staged, false); },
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
  write_file(StagedFolder(folder.path() / "model").path() / "model.safetensors", "half");
  EXPECT_EQ(read_file(old), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(OutputFolder, CompletesAChangeOfModelThatWasCutShort) {
  for (const std::string stage : {".model.ready", ".model.moving"}) {
    const ScratchFolder folder;
    std::filesystem::create_directory(folder.path() / stage);
    folder.write(stage + "/config.json", "new");
    if (stage == ".model.ready") {
      folder.write(stage + "/model.safetensors", "new");
      folder.write("model-00002-of-00002.safetensors", "old");
    } else {
      folder.write("model.safetensors", "new");
    }
    OutputFolder(folder.path()).lock_if_present();
    EXPECT_THAT(names_in(folder.path()), testing::ElementsAre("config.json", "model.safetensors"));
    EXPECT_EQ(read_file(folder.path() / "model.safetensors"), "new");
  }
}

}  // namespace
}  // namespace weft
