// Finds the DNS messages in one direction of a TCP connection, from pieces that come in any order.
#pragma once

#include <map>
#include <vector>

#include "model/dns_message.h"

namespace dnstrace {

class DnsStream {
 public:
  struct Framed {
    int64_t begin = 0;  // offsets in the stream
    int64_t end = 0;
    DnsMessage message;
    std::string reply;  // its first bytes, if it is one
  };

  // The connection's start was seen, so the first message is at offset zero. Otherwise, and after bytes
  // that are not DNS, the next segment is taken to begin with a message.
  void start_at_zero();
  // Adds a segment of which only the first bytes may have been captured. Returns the messages it completes.
  std::vector<Framed> add(int64_t offset, uint32_t size, Bytes captured);
  // The receiver has all the bytes before `offset`, so those that were not seen will never be sent again.
  void note_received(int64_t offset);
  // Whether a message may hide in bytes that were sent but not captured.
  bool is_blind() const { return uncaptured_end_ > next_; }
  void skip_uncaptured();

 private:
  std::vector<uint8_t> bytes_at_next() const;

  std::map<int64_t, std::vector<uint8_t>> pieces_;
  int64_t next_ = 0;  // where the next message starts
  int64_t seen_end_ = 0;
  int64_t uncaptured_end_ = 0;
  bool in_step_ = false;
};

}  // namespace dnstrace
