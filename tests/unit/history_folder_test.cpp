#include "recording/history_folder.h"

#include <gtest/gtest.h>

#include <filesystem>

namespace dnstrace {
namespace {

TEST(HistoryFolder, DropsOnlyItsOwnOldestFilesToStayInBounds) {
  namespace fs = std::filesystem;
  constexpr uint64_t kBound = 1 << 20;
  const std::string path = testing::TempDir() + "history" + std::to_string(getpid());
  auto history = recording::HistoryFolder::open(path, kBound);
  ASSERT_TRUE(history);
  EXPECT_FALSE(recording::HistoryFolder::open(path, kBound));
  ASSERT_EQ(write_all(create_file(path + "/0-kept.dnstrace.gz")->get(), "by hand"), 0);
  for (int i = 0; i < 20; i++)
    ASSERT_EQ(write_all(history->add_file()->get(), std::string(history->file_size(), 'x')), 0);
  const std::vector<std::string> files = *recording::files_at({path});
  fs::remove_all(path);
  ASSERT_EQ(files.size(), 9U);
  EXPECT_EQ(files[0], path + "/0-kept.dnstrace.gz");
  EXPECT_EQ(files[1], path + "/000000013.dnstrace.gz");
}

}  // namespace
}  // namespace dnstrace
