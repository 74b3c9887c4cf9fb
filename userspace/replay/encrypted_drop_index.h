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
  // Whether the recording or this index had no room for some drops between those times.
  bool lacks_any(Time from, Time until) const;

 private:
  void add_gap(Time from, Time until);
  // One for each unbroken streak of groups that have the same verdict. They keep no ids.
  std::deque<EncryptedDrops> streaks_;
  std::map<std::pair<Address, std::string>, size_t> latest_streaks_;
  std::multimap<uint32_t, std::pair<Time, size_t>> by_id_;
  std::vector<std::pair<Time, Time>> gaps_;
  size_t bytes_ = 0;
};

}  // namespace dnstrace
