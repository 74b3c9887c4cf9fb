// Remembers the encrypted packets that the node dropped as they came in, and groups them for a recording.
#pragma once

#include <deque>
#include <functional>

#include "model/exchange.h"

namespace dnstrace {

class EncryptedDropLog {
 public:
  // Returns the drop's group if it is the first of one, for the caller to add the verdict. Else null.
  EncryptedDrops* add(const EncryptedDrop& drop);
  // Passes on the groups that began by then.
  void close_groups(Time began_by, const std::function<void(EncryptedDrops&&)>& take);
  // Null if there is none since then.
  const Hop* with_id(uint32_t outer_id, Time from) const;
  // The latest from that sender, if one may have come between those times. Else null.
  const Hop* latest_from(const Address& sender, Time from, Time until) const;

 private:
  struct Group {
    Hop first;
    EncryptedDrops drops;
  };

  void note_unlisted(Time from, Time until);

  std::deque<EncryptedDrop> latest_;
  std::deque<Group> groups_;
  std::optional<EncryptedDrops> unlisted_;
};

}  // namespace dnstrace
