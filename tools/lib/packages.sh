# shellcheck shell=bash
# The distribution's packages that both this machine and a guest of another architecture need.

# shellcheck disable=SC2034 # read by the scripts that source this file
{
  library_packages=(libbpf-dev libelf-dev zlib1g-dev libmnl-dev libspdlog-dev libcli11-dev nlohmann-json3-dev
    libc-ares-dev libyaml-cpp-dev libpugixml-dev libprotozero-dev robin-map-dev libevent-dev libncurses-dev
    libgtest-dev libgmock-dev)
  guest_packages=(busybox-static kmod python3 procps iproute2 iptables nftables conntrack ipvsadm ethtool dnsmasq-base
    bind9-dnsutils tmux)
}
