# shellcheck shell=bash disable=SC2154 # common.sh comes first
# Builds the static binary.

# shellcheck source=tools/lib/packages.sh
source "$repo_dir/tools/lib/packages.sh"

# Debian 12 ships libmnl only as a shared library. Debian 13's archive of it links with any glibc.
fetch_libmnl() (
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  note "fetching the static libmnl"
  use_debian_suite trixie "$work" "$1"
  cd "$work" || exit
  apt-get "${apt_options[@]}" -qq download libmnl-dev >&2
  dpkg-deb -x libmnl-dev_*.deb unpacked
  install -Dm644 unpacked/usr/lib/*/libmnl.a "$2"
)

build_dir_of() {
  if [[ $1 == "$(dpkg --print-architecture)" ]]; then echo "$build_dir"; else echo "$build_dir/$1"; fi
}

# Usage: build_static ARCHITECTURE [TARGET...]
# Leaves dnstrace-static in the architecture's build folder.
build_static() {
  local arch=$1 folder compiler=g++ options=() root
  folder=$(build_dir_of "$arch")
  if [[ $folder != "$build_dir" ]]; then
    [[ $arch == arm64 ]] || die "$arch can be built only on $arch"
    "$repo_dir/tools/install-deps" arm64
    root=$("$repo_dir/tools/fetch-root" "$arch")
    compiler=aarch64-linux-gnu-g++
    [[ -e $folder/CMakeCache.txt ]] || options=(--toolchain "$repo_dir/tools/cmake/Arm64.cmake" "-DCMAKE_SYSROOT=$root")
  fi
  [[ -e $("$compiler" -print-file-name=libmnl.a) || -e $folder/static/libmnl.a ]] || fetch_libmnl "$arch" "$folder/static/libmnl.a"
  configure "$folder" "${options[@]}"
  cmake --build "$folder" --parallel "$(nproc)" --target dnstrace_static "${@:2}" >&2
}

# Usage: copy_licences FOLDER
# The binary holds these libraries, so their notices go wherever it does.
copy_licences() {
  local package
  for package in libc6-dev libstdc++6 libfmt-dev "${library_packages[@]}"; do
    [[ $package == libgtest-dev || $package == libgmock-dev ]] ||
      install -Dm644 "/usr/share/doc/$package/copyright" "$1/${package%-dev}"
  done
  install -m644 /usr/share/common-licenses/{LGPL-2.1,LGPL-3,GPL-3} "$1/"
}
