// The format is that of the IETF's draft-ietf-opsawg-pcapng. libpcap reads it, but cannot write it.
#include "output/pcapng_printer.h"

#include <fmt/core.h>

#include <utility>

#include "model/names.h"
#include "output/words.h"

namespace dnstrace {
namespace {

constexpr uint32_t kSectionBlock = 0x0a0d0d0a;
constexpr uint32_t kInterfaceBlock = 1;
constexpr uint32_t kPacketBlock = 6;
constexpr uint32_t kByteOrderMark = 0x1a2b3c4d;
constexpr uint16_t kEthernet = 1;
constexpr uint16_t kRawIp = 101;
constexpr uint16_t kComment = 1;
constexpr uint16_t kInterfaceName = 2;
constexpr uint16_t kPacketFlags = 2;
constexpr uint16_t kApplication = 4;
constexpr uint16_t kTimeResolution = 9;
constexpr uint8_t kNanoseconds = 9;
constexpr size_t kLongestOption = 4096;

// In this machine's byte order, which the section's mark declares.
template <typename... Numbers>
std::string packed(Numbers... numbers) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&numbers), sizeof(numbers)), ...);
  return bytes;
}

std::string padded(std::string bytes) {
  return bytes.append(-bytes.size() % 4, '\0');
}

std::string option(uint16_t code, const std::string& value) {
  return packed(code, static_cast<uint16_t>(value.size())) + padded(value);
}

// Escapes may make it four times as long.
std::string text_option(uint16_t code, std::string_view text) {
  return option(code, printable(text.substr(0, kLongestOption)));
}

std::string block(uint32_t type, const std::string& body) {
  const std::string end_of_options = packed(uint32_t{0});
  const auto size = static_cast<uint32_t>(body.size() + end_of_options.size() + 3 * sizeof(uint32_t));
  return packed(type, size) + body + end_of_options + packed(size);
}

std::string verdict_of(const Exchange& exchange) {
  std::string words = fmt::format("exchange {}: {}", exchange.id, name_of(exchange.outcome));
  if (const auto& finding = exchange.finding)
    words += fmt::format(", {} ({}): {}", finding->cause, name_of(finding->confidence), finding->explanation);
  return words;
}

}  // namespace

std::string PcapngPrinter::start() {
  if (std::exchange(started_, true)) return {};
  return block(kSectionBlock, packed(kByteOrderMark, uint16_t{1}, uint16_t{0}, int64_t{-1}) +
                                  option(kApplication, "dnstrace"));
}

std::string PcapngPrinter::exchange(const Exchange& exchange) {
  std::string bytes = start();
  const std::string verdict = text_option(kComment, verdict_of(exchange));
  for (const Frame& frame : exchange.frames) {
    const Hop& hop = exchange.hops.at(frame.hop);
    const Place* place = exchange.place_of(hop);
    const std::string name = fmt::format("{}: {}", place != nullptr ? place->label : "",
                                         hop.step == Step::drop ? "dropped" : hop.device.view());
    const auto [interface, added] = interfaces_.try_emplace({name, frame.ethernet}, interfaces_.size());
    if (added) {
      bytes += block(kInterfaceBlock, packed(frame.ethernet ? kEthernet : kRawIp, uint16_t{0}, uint32_t{0}) +
                                          text_option(kInterfaceName, name) +
                                          option(kTimeResolution, packed(kNanoseconds)));
    }
    const std::string data = frame.headers + frame.payload;
    const auto time = static_cast<uint64_t>(nanoseconds_of(hop.time));
    const uint32_t direction = hop.step == Step::receive ? 1 : hop.step == Step::transmit ? 2 : 0;
    const size_t whole = frame.headers.size() + std::max<size_t>(frame.payload_size, frame.payload.size());
    bytes += block(kPacketBlock,
                   packed(interface->second, static_cast<uint32_t>(time >> 32), static_cast<uint32_t>(time),
                          static_cast<uint32_t>(data.size()), static_cast<uint32_t>(whole)) +
                       padded(data) + verdict + option(kPacketFlags, packed(direction)));
  }
  return bytes;
}

}  // namespace dnstrace
