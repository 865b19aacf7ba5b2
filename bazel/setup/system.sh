# Sourced by bazelw: the few programs that come from the machine. Bazel fetches the rest itself.

say() { echo "bazelw: $*" >&2; }
fail() { say "$@"; exit 1; }
has() { command -v "$1" >/dev/null; }

install_packages() {
  (($#)) || return 0
  local as_root=()
  if ((EUID)); then
    as_root=(sudo)
    [[ -t 0 ]] || as_root+=(--non-interactive)
  fi
  say "installing $*"
  has apt-get && { "${as_root[@]}" apt-get update -qq >&2 || true; } &&
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
      apt-get install -qq -y --no-install-recommends "$@" >&2 ||
    fail "install these, then run this again (the names are Debian's and Ubuntu's): $*"
}

# Building for a core needs only curl, to fetch Bazel.
supply_system_tools() {
  local missing=()
  has curl || missing+=(curl ca-certificates)
  if [[ " $* " =~ \ (run|test)\  ]]; then
    has c++ || missing+=(g++)
    # The pinned QEMU is Debian's.
    [[ $(debian_mirror) ]] || has "${CORTEX_M_QEMU:-qemu-system-arm}" || missing+=(qemu-system-arm)
  fi
  # The tests build output folders as users would.
  if [[ " $* " == *" test "* ]]; then
    has cmake && has make || missing+=(cmake make)
    has clang || compgen -G '/usr/bin/clang-[0-9]*' >/dev/null || missing+=(clang)
  fi
  install_packages ${missing[@]+"${missing[@]}"}
}

debian_mirror() {
  echo "${CORTEX_M_DEBIAN_MIRROR:-$(
    apt-get indextargets --no-release-info --format '$(REPO_URI)' 2>/dev/null | grep -m 1 '^http.*/debian/$'
  )}"
}
