#include "check/messages.h"

// Newer versions prefer an interface that Debian 12's lacks.
#define CARES_NO_DEPRECATED
#include <ares.h>
#include <arpa/nameser.h>
#include <fmt/core.h>
#include <netdb.h>

#include <memory>

#include "model/settings.h"

namespace dnstrace {

Result<std::vector<uint8_t>> build_query(const std::string& name, bool ipv6, uint16_t id) {
  uint8_t* bytes = nullptr;
  int size = 0;
  const int status =
      ares_create_query(name.c_str(), ns_c_in, ipv6 ? ns_t_aaaa : ns_t_a, id, 1, &bytes, &size, 0);
  const std::unique_ptr<uint8_t, void (*)(void*)> owner(bytes, ares_free_string);
  if (status != ARES_SUCCESS) return Error{fmt::format("'{}': {}", name, ares_strerror(status))};
  return std::vector<uint8_t>(bytes, bytes + size);
}

bool is_valid_name(const std::string& name) {
  return !name.empty() && build_query(name, false, 0);
}

Status check_names(const std::vector<std::string>& names) {
  if (names.size() > CheckSettings::kMostNames)
    return Error{fmt::format("at most {} names can be given", CheckSettings::kMostNames)};
  for (const std::string& name : names) {
    if (!is_valid_name(name)) return Error{fmt::format("'{}' is not a DNS name", name)};
  }
  return {};
}

std::optional<std::vector<uint8_t>> take_message(std::vector<uint8_t>& stream) {
  constexpr ptrdiff_t kLengthSize = 2;
  if (std::ssize(stream) < kLengthSize) return std::nullopt;
  const ptrdiff_t end = kLengthSize + (stream[0] << 8 | stream[1]);
  if (std::ssize(stream) < end) return std::nullopt;
  std::vector<uint8_t> message(stream.begin() + kLengthSize, stream.begin() + end);
  stream.erase(stream.begin(), stream.begin() + end);
  return message;
}

bool is_reply_to(Bytes reply, uint16_t id) {
  const auto header = DnsMessage::parse(reply);
  return header && header->is_reply && header->id == id;
}

std::optional<Answer> decode_answer(Bytes reply, bool ipv6) {
  const auto header = DnsMessage::parse(reply);
  if (!header) return std::nullopt;
  Answer answer{header->rcode, header->truncated};
  if (answer.rcode != 0 || answer.truncated) return answer;
  hostent* found = nullptr;
  const int size = static_cast<int>(reply.size());
  const int status = ipv6 ? ares_parse_aaaa_reply(reply.data(), size, &found, nullptr, nullptr)
                          : ares_parse_a_reply(reply.data(), size, &found, nullptr, nullptr);
  const std::unique_ptr<hostent, void (*)(hostent*)> owner(found, ares_free_hostent);
  if (status != ARES_SUCCESS && status != ARES_ENODATA) return std::nullopt;
  for (char** each = found != nullptr ? found->h_addr_list : nullptr; each != nullptr && *each != nullptr;
       each++)
    answer.addresses.push_back(
        Address::from_bytes({reinterpret_cast<const uint8_t*>(*each), ipv6 ? 16U : 4U}));
  return answer;
}

}  // namespace dnstrace
