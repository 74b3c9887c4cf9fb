# shellcheck shell=bash
# Paths and messages that every tool shares.

repo_dir=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck disable=SC2034 # read by the scripts that source this file
{
  build_dir=$repo_dir/build
  cache_dir=${DNSTRACE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/dnstrace}
}
PATH=$PATH:/usr/sbin:/sbin

note() { echo "== $*" >&2; }

die() {
  echo "$(basename "$0"): $*" >&2
  exit 2
}

is_ubuntu() { grep -qx 'ID=ubuntu' /etc/os-release; }

# Prints the Debian mirror to fetch kernels from, or nothing.
debian_mirror() {
  if [[ -n ${DNSTRACE_DEBIAN_MIRROR:-} ]]; then
    echo "$DNSTRACE_DEBIAN_MIRROR"
    return
  fi
  # shellcheck disable=SC2016 # apt expands the field
  apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p
}

apt_options=(-o Acquire::Retries=3 -o "APT::Sandbox::User=$(id -un)")

# Usage: use_debian_suite SUITE FOLDER [ARCHITECTURE]
# Points apt_options at a private apt state in the folder, so that the machine's own sources stay as they are.
use_debian_suite() {
  local mirror work=$2 arch=${3:-amd64}
  mirror=$(debian_mirror)
  [[ -n $mirror ]] || die "apt knows no Debian mirror to fetch from $1: set DNSTRACE_DEBIAN_MIRROR"
  mkdir -p "$work/lists/partial" "$work/cache" "$work/empty"
  touch "$work/status"
  echo "deb [arch=$arch signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $1 main" >"$work/sources.list"
  apt_options+=(-o "Dir::Etc::SourceList=$work/sources.list" -o "Dir::Etc::SourceParts=$work/empty"
    -o "Dir::State::Lists=$work/lists" -o "Dir::State::Status=$work/status" -o "Dir::Cache=$work/cache"
    -o "APT::Architecture=$arch" -o "APT::Architectures=$arch" -o Acquire::Languages=none -o Acquire::Check-Valid-Until=false)
  apt-get "${apt_options[@]}" -qq --error-on=any update >&2
}

require_architecture() { [[ $1 == amd64 || $1 == arm64 ]] || die "unknown architecture '$1': choose amd64 or arm64"; }

# Usage: conda_programs NAME PACKAGE...
# Installs the packages from conda-forge in a folder of the cache, and fails if that cannot be done.
conda_programs() {
  command -v micromamba >/dev/null || { echo "micromamba is not installed" >&2 && return 1; }
  rm -rf "${cache_dir:?}/$1"
  micromamba create -y -q -p "$cache_dir/$1" --override-channels -c conda-forge "${@:2}" >&2
}

default_kernel() {
  if [[ -n $(debian_mirror) ]]; then echo 6.12; else echo native; fi
}

# Usage: configure FOLDER [CMAKE_OPTION...]
# The first build decides the generator.
configure() {
  local generator=()
  [[ -e $1/CMakeCache.txt ]] || generator=(-G Ninja)
  note "building"
  cmake -S "$repo_dir" -B "$1" "${generator[@]}" ${DNSTRACE_WERROR:+"-DDNSTRACE_WERROR=$DNSTRACE_WERROR"} "${@:2}" \
    --log-level=WARNING >/dev/null
}

# Builds the targets given.
build() {
  configure "$build_dir"
  cmake --build "$build_dir" --parallel "$(nproc)" --target "$@" >&2
}

# The distribution's Python, which is the one that the VM runs.
lab() { (cd "$repo_dir" && PYTHONDONTWRITEBYTECODE=1 /usr/bin/python3 -m tests.lab "$@"); }

# Prints the comment at the top of the running script.
usage() { sed -n '2,/^[^#]/s/^# \?//p' "$0"; }
