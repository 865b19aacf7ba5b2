# Sourced by bazelw: puts the pinned Bazel at $cache/bazel-$version/bazel.

# Prints a file's SHA-256, or fails.
digest() { { sha256sum || shasum -a 256; } <"$1" 2>/dev/null | grep -o '^[0-9a-f]\{64\}'; }

from_release() {
  local machine url expected actual
  machine=$(uname -m | sed 's/aarch64/arm64/')
  url=https://github.com/bazelbuild/bazel/releases/download/$version
  url+=/bazel-$version-$(uname -s | tr '[:upper:]' '[:lower:]')-$machine
  curl -fsSL --connect-timeout 10 -o "$1/download" "$url" 2>/dev/null || return
  actual=$(digest "$1/download") || fail "Bazel's download cannot be checked: install sha256sum or shasum"
  expected=$(curl -fsSL "$url.sha256") || fail "Bazel's checksum could not be downloaded"
  [[ ${expected%% *} == "$actual" ]] || fail "Bazel's download does not match its checksum"
  chmod +x "$1/download" && mv "$1/download" "$1/bazel"
}

from_conda_forge() {
  local conda options trust=/etc/ssl/certs/java/cacerts
  conda=$(command -v micromamba mamba conda | head -n 1)
  [[ $conda ]] && "$conda" create -q -y -p "$1/conda" -c conda-forge "bazel=$version" >&2 || return
  # Only the helpers that conda has already unpacked can find their libraries.
  options=("--install_base=$(dirname "$1"/conda/share/bazel/install/*/process-wrapper)")
  # Its Java has its own trust store, which lacks a proxy's certificate.
  [[ -f $trust ]] && options+=("--host_jvm_args=-Djavax.net.ssl.trustStore=$trust")
  # Its own `bazel` splits quoted arguments, so call the program behind it.
  printf '#!/usr/bin/env bash\nexport JAVA_HOME=%q\n[[ $1 == --version ]] || set -- %s "$@"\nexec %q "$@"\n' \
    "$1/conda/lib/jvm" "$(printf '%q ' "${options[@]}")" "$1/conda/bin/bazel-real" >"$1/bazel"
  chmod +x "$1/bazel"
}

supply_bazel() {
  local folder=$cache/bazel-$version bin=$HOME/.local/bin
  [[ -x $folder/bazel ]] && return
  say "fetching Bazel $version"
  mkdir -p "$folder"
  from_release "$folder" || from_conda_forge "$folder" ||
    fail "Bazel $version could not be downloaded. Install micromamba or conda, or put that version at $folder/bazel"
  if ! has bazel; then
    [[ -w /usr/local/bin ]] && bin=/usr/local/bin
    mkdir -p "$bin" && ln -sf "$folder/bazel" "$bin/bazel" && say "plain bazel is now $bin/bazel"
  fi
}
