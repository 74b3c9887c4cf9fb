// Turns records into a block, which can be read without any other.
#pragma once

#include <map>

#include "recording/records.h"

namespace dnstrace::recording {

class BlockEncoder {
 public:
  // One that would pass the format's limits is left out, with false.
  bool add(const Header& header);
  bool add(const Progress& progress);
  bool add(const Inventory& inventory);
  bool add(const Exchange& exchange, Purpose purpose);
  bool add(const NodeChange& change);
  bool add(const Recovery& recovery);
  bool add(const StateListing& listing);
  bool add(const EncryptedDrops& drops);
  bool add(const Ending& ending);

  size_t size() const { return block_.size(); }
  // With its length and checksum before it. The next block starts empty.
  std::string take();

 private:
  class Fields;

  template <typename Record>
  bool add_record(uint32_t field, const Record& record);

  std::string block_;
  std::string record_;
  std::map<std::string, uint32_t, std::less<>> names_;
};

// What a recording begins with, before its first block.
std::string preamble();

}  // namespace dnstrace::recording
