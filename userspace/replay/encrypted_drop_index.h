// The encrypted packets that one node's recording shows it to have dropped, for another node's queries to be
// found among.
#pragma once

#include <deque>
#include <functional>
#include <map>

#include "model/exchange.h"

namespace dnstrace {

class EncryptedDropIndex {
 public:
  struct Match {
    const Exchange* verdict = nullptr;
    bool by_id = false;  // otherwise it is only one of the sender's at that time
  };

  void add(EncryptedDrops&& drops);
  // For a packet that would have come between those times. Its id is zero if it waited for a handshake, and
  // then any drop of the sender's fits.
  std::optional<Match> find(uint32_t outer_id, Time from, Time until,
                            const std::function<bool(const Address&)>& is_sender) const;
  // Whether some at or before that time found no room.
  bool lacks_any_before(Time time) const { return full_since_ <= time; }

 private:
  // One for each unbroken streak of groups that have the same verdict. They keep no ids.
  std::deque<EncryptedDrops> streaks_;
  std::map<std::pair<Address, std::string>, size_t> latest_streaks_;
  std::multimap<uint32_t, std::pair<Time, size_t>> by_id_;
  Time full_since_ = Time::max();
};

}  // namespace dnstrace
