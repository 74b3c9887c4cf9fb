# shellcheck shell=bash
# Unpacks kernel packages into the layout that tools/run-vm boots: vmlinuz and lib/modules/RELEASE.

# Usage: unpack_kernel FOLDER PACKAGE.deb...
unpack_kernel() {
  local target=$1 files=$1/package-files package image modules release tree
  shift
  mkdir -p "$files" "$target/lib/modules"
  for package in "$@"; do
    dpkg-deb -x "$package" "$files" || die "$package is not a Debian package"
  done

  image=$(find "$files" -type f -name 'vmlinuz*' -print -quit)
  modules=$(find "$files" -type d -path '*/lib/modules/*' -name kernel -prune -printf '%h\n')
  [[ -n $image && -n $modules ]] ||
    die "a kernel's image and its modules are not both in $*; if it is split, give a folder with all of its packages"
  [[ $modules != *$'\n'* ]] || die "there is more than one kernel in $*"
  release=$(basename "$modules")
  mv "$image" "$target/vmlinuz"
  mv "$modules" "$target/lib/modules/"
  rm -rf "$files"

  # The guest has no hardware but a few network cards, and decompressing under emulation is slow.
  tree=$target/lib/modules/$release/kernel
  rm -rf "$tree/sound" "$tree"/drivers/{gpu,media,staging,iio,scsi,usb,infiniband} "$tree/drivers/net/wireless"
  [[ ! -d $tree/drivers/net/ethernet ]] || find "$tree/drivers/net/ethernet" -type f ! -name 'e1000e.ko*' -delete
  find "$tree" -name '*.ko.xz' -print0 | xargs -0r -P 2 -n 200 xz -d
  find "$tree" -name '*.ko.zst' -print0 | xargs -0r -P 2 -n 200 zstd -dq --rm
  depmod -b "$target" "$release"
}
