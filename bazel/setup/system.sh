# Sourced by bazelw: the programs that the build and the tests run.

say() { echo "bazelw: $*" >&2; }
fail() { say "$@"; exit 1; }
has() { command -v "$1" >/dev/null; }

has_library() { [[ -f $("${CORTEX_M_ARM_GCC:-arm-none-eabi-gcc}" -print-file-name="$1" 2>/dev/null) ]]; }

supply_system_tools() {
  local missing=() python=${CORTEX_M_PYTHON:-python3}
  has curl || missing+=(curl ca-certificates)
  has c++ || missing+=(g++)
  has "$python" && "$python" -m pip --version >/dev/null 2>&1 || missing+=(python3 python3-pip)
  has "${CORTEX_M_ARM_GCC:-arm-none-eabi-gcc}" || missing+=(gcc-arm-none-eabi)
  has_library libc.a || missing+=(libnewlib-arm-none-eabi)
  has_library libstdc++.a || missing+=(libstdc++-arm-none-eabi-newlib)
  has "${CORTEX_M_QEMU:-qemu-system-arm}" || missing+=(qemu-system-arm)
  if [[ " $* " == *" test "* ]]; then
    has cmake && has make || missing+=(cmake make)
    has clang || compgen -G '/usr/bin/clang-[0-9]*' >/dev/null || missing+=(clang)
  fi

  if ((${#missing[@]})); then
    local as_root=()
    if ((EUID)); then
      as_root=(sudo)
      [[ -t 0 ]] || as_root+=(--non-interactive)
    fi
    say "installing ${missing[*]}"
    has apt-get && { "${as_root[@]}" apt-get update -qq >&2 || true; } &&
      "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends "${missing[@]}" >&2 ||
      fail "install these, then run this again (the names are Debian's and Ubuntu's): ${missing[*]}"
  fi
  "$python" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' ||
    fail "$python is not Python 3.11 to 3.13; install one, and set CORTEX_M_PYTHON to it"
}
