// Only a reply's first bytes are captured, and resolver libraries refuse a message that is cut short.
#include "model/dns_answers.h"

#include <arpa/nameser.h>
#include <fmt/core.h>
#include <resolv.h>

namespace dnstrace {
namespace {

constexpr size_t kAnswerCountAt = 6;

// Once a read has failed, `at` stays past the end.
struct Cursor {
  Bytes message;
  size_t at = 0;

  bool is_good() const { return at <= message.size(); }

  Bytes take(size_t size) {
    at += size;
    return is_good() ? message.subspan(at - size, size) : Bytes();
  }

  uint32_t number(size_t size) {
    uint32_t value = 0;
    for (const uint8_t byte : take(size)) value = value << 8 | byte;
    return value;
  }

  std::string name() {
    std::array<char, NS_MAXDNAME> text{};
    const uint8_t* start = message.data();
    const int size =
        is_good() ? dn_expand(start, start + message.size(), start + at, text.data(), text.size()) : -1;
    at += size < 0 ? message.size() + 1 : size;
    return text[0] == '\0' ? "." : text.data();
  }
};

std::string data_of(uint16_t type, Cursor data, size_t size) {
  std::string text;
  if (type == ns_t_a || type == ns_t_aaaa) {
    if (size == (type == ns_t_a ? NS_INADDRSZ : NS_IN6ADDRSZ))
      text = Address::from_bytes(data.take(size)).to_string();
  } else if (type == ns_t_txt) {
    const Bytes first = data.take(data.number(1));
    text.assign(first.begin(), first.end());
  } else if (type == ns_t_cname || type == ns_t_ptr || type == ns_t_ns || type == ns_t_mx ||
             type == ns_t_srv) {
    for (int left = type == ns_t_srv ? 3 : type == ns_t_mx ? 1 : 0; left > 0; left--)
      text += fmt::format("{} ", data.number(NS_INT16SZ));
    text += data.name();
  }
  return data.is_good() ? text : "";
}

}  // namespace

void keep_reply(Bytes reply, std::string& kept) {
  const bool has_answers = Cursor{reply, kAnswerCountAt}.number(NS_INT16SZ) != 0;
  kept.assign(reinterpret_cast<const char*>(reply.data()),
              has_answers ? reply.size() : std::min<size_t>(reply.size(), NS_HFIXEDSZ));
}

std::vector<DnsRecord> answers_in(std::string_view reply) {
  Cursor cursor{{reinterpret_cast<const uint8_t*>(reply.data()), reply.size()}, kAnswerCountAt - NS_INT16SZ};
  uint32_t questions = cursor.number(NS_INT16SZ);
  const uint32_t count = cursor.number(NS_INT16SZ);
  for (cursor.at = NS_HFIXEDSZ; count > 0 && questions > 0 && cursor.is_good(); questions--) {
    cursor.name();
    cursor.take(NS_QFIXEDSZ);
  }
  std::vector<DnsRecord> records;
  while (records.size() < count) {
    DnsRecord record{cursor.name(), static_cast<uint16_t>(cursor.number(NS_INT16SZ))};
    cursor.take(NS_INT16SZ);  // the class
    record.ttl = cursor.number(NS_INT32SZ);
    const size_t size = cursor.number(NS_INT16SZ);
    const size_t start = cursor.at;
    cursor.take(size);
    if (!cursor.is_good()) break;
    record.data = data_of(record.type, {cursor.message.first(cursor.at), start}, size);
    records.push_back(std::move(record));
  }
  return records;
}

}  // namespace dnstrace
