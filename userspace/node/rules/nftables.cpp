#include "node/rules/nftables.h"

#include <endian.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netlink.h>

#include <cerrno>

#include "kernel/symbols.h"
#include "node/rules/nft_expressions.h"

namespace dnstrace {
namespace {

NetlinkRequest nft_request(uint16_t message, uint16_t flags, uint8_t family) {
  return {static_cast<uint16_t>(NFNL_SUBSYS_NFTABLES << 8 | message), flags,
          nfgenmsg{family, NFNETLINK_V0, 0}};
}

}  // namespace

Result<Nftables> Nftables::open(const Netns& netns) {
  if (!has_nf_tables()) return Error{"nf_tables is not loaded", ENOENT};
  auto netlink = Netlink::open(netns, NETLINK_NETFILTER);
  if (!netlink) return netlink.error();
  return Nftables(std::move(*netlink));
}

Status Nftables::ask(NetlinkRequest& request, const std::function<void(uint8_t, const Attributes&)>& visit) {
  const Status status = netlink_.ask(request, [&](const NetlinkMessage& message) {
    visit(message.header<nfgenmsg>().nfgen_family, message.attributes<nfgenmsg>());
  });
  return !status && status.error().code == EINTR ? Status() : status;
}

Result<uint32_t> Nftables::generation() {
  NetlinkRequest request = nft_request(NFT_MSG_GETGEN, 0, 0);
  uint32_t generation = 0;
  const Status status = ask(request, [&](uint8_t, const Attributes& attributes) {
    generation = be32toh(attributes.number<uint32_t>(NFTA_GEN_ID).value_or(0));
  });
  if (!status) return status.error();
  return generation;
}

bool Nftables::has_chain(const Table& table, const std::string& chain) {
  NetlinkRequest request = nft_request(NFT_MSG_GETCHAIN, 0, table.family);
  request.put(NFTA_CHAIN_TABLE, table.name).put(NFTA_CHAIN_NAME, chain);
  return static_cast<bool>(netlink_.ask(request));
}

Result<ParsedRule> Nftables::rule(const Table& table, const std::string& chain, uint64_t handle) {
  NetlinkRequest request = nft_request(NFT_MSG_GETRULE, 0, table.family);
  const Value number = raw_value(htobe64(handle));
  request.put(NFTA_RULE_TABLE, table.name)
      .put(NFTA_RULE_CHAIN, chain)
      .put(NFTA_RULE_HANDLE, bytes_of(number));
  ParsedRule rule;
  const Status status = ask(request, [&](uint8_t family, const Attributes& attributes) {
    rule = parse_nft_rule(attributes, family);
  });
  if (!status) return status.error();
  return rule;
}

Result<std::vector<BaseChain>> Nftables::base_chains() {
  NetlinkRequest request = nft_request(NFT_MSG_GETCHAIN, NLM_F_DUMP, 0);
  std::vector<BaseChain> chains;
  const Status status = ask(request, [&](uint8_t family, const Attributes& chain) {
    if (auto base = parse_nft_base_chain(chain, family)) chains.push_back(std::move(*base));
  });
  if (!status) return status.error();
  return chains;
}

Result<std::vector<ParsedRule>> Nftables::chain(const Table& table, const std::string& name) {
  NetlinkRequest request = nft_request(NFT_MSG_GETRULE, NLM_F_DUMP, table.family);
  request.put(NFTA_RULE_TABLE, table.name).put(NFTA_RULE_CHAIN, name);
  std::vector<ParsedRule> rules;
  const Status status = ask(request, [&](uint8_t family, const Attributes& rule) {
    rules.push_back(parse_nft_rule(rule, family));
  });
  if (!status) return status.error();
  return rules;
}

Result<std::vector<SetElement>> Nftables::set(const Table& table, const std::string& name) {
  NetlinkRequest request = nft_request(NFT_MSG_GETSETELEM, NLM_F_DUMP, table.family);
  request.put(NFTA_SET_ELEM_LIST_TABLE, table.name).put(NFTA_SET_ELEM_LIST_SET, name);
  std::vector<SetElement> elements;
  const Status status = ask(request, [&](uint8_t, const Attributes& list) {
    list.nested(NFTA_SET_ELEM_LIST_ELEMENTS).for_each([&](uint16_t, ByteSpan element) {
      elements.push_back(parse_nft_element(Attributes(element)));
    });
  });
  if (!status) return status.error();
  return elements;
}

}  // namespace dnstrace
