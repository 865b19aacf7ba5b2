# Sourced by bazelw: writes $cache/rule_sets.bazelrc. It is empty where Bazel can download the
# pinned archives, and otherwise points Bazel at the same rule sets from Debian's unstable release.

# Repository, Debian package, its folder, and the versions that are known to work.
debian_rule_sets='
rules_python   bazel-rules-python  rules/python    0.22.*
rules_cc       bazel-rules-cc      rules/cc        0.0.1*
bazel_skylib   bazel-skylib        tools/skylib    1.*
platforms      bazel-platforms     tools/platforms 0.0.1*
rules_license  bazel-rules-license rules/license   0.0.*
rules_java     bazel-rules-java    rules/java      7.*
rules_proto    bazel-rules-proto   rules/proto     6.*
bazel_features bazel-features      tools/features  1.*'

# Downloads and unpacks the packages, with private lists that leave the system's apt alone.
unpack_debian_rule_sets() {
  local work=$1 mirror apt name package folder known arrived
  mirror=$(debian_mirror)
  [[ $mirror ]] || return
  mkdir -p "$work/lists/partial" "$work/archives/partial"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror sid main" >"$work/sources.list"
  apt=(apt-get -qq -o "Dir::Etc::sourcelist=$work/sources.list" -o Dir::Etc::sourceparts=-
    -o "Dir::State::lists=$work/lists" -o "Dir::Cache=$work" -o APT::Sandbox::User="$(id -un)")
  "${apt[@]}" update >&2 || return
  while read -r name package folder known; do
    [[ $name ]] || continue
    (cd "$work" && "${apt[@]}" download "$package" >&2) || return
    arrived=$(dpkg-deb -f "$work/${package}"_*.deb Version)
    # shellcheck disable=SC2053
    [[ $arrived == $known ]] || say "warning: Debian's $package is now $arrived, and $known is the one tested"
    dpkg-deb -x "$work/${package}"_*.deb "$work/files" || return
    touch "$work/files/usr/share/bazel/$folder/WORKSPACE"
  done <<<"$debian_rule_sets"
}

print_overrides() {
  local work=$1 name package folder known
  while read -r name package folder known; do
    [[ $name ]] || continue
    # Under WORKSPACE, Bazel brings its own Java and protobuf rules.
    [[ $name =~ java|proto|features ]] ||
      echo "common --override_repository='$name=$work/files/usr/share/bazel/$folder'"
    echo "common:bzlmod --override_module='$name=$work/files/usr/share/bazel/$folder'"
  done <<<"$debian_rule_sets"
  # Bazel's built-in module names these, and nothing here uses them.
  for name in protobuf zlib buildozer apple_support; do
    mkdir -p "$work/empty/$name"
    echo "module(name = \"$name\")" >"$work/empty/$name/MODULE.bazel"
    echo "common:bzlmod --override_module='$name=$work/empty/$name'"
  done
}

supply_rule_sets() {
  local settings=$cache/rule_sets.bazelrc work=$cache/rule_sets pinned
  [[ -f $settings ]] && return
  pinned=$(grep -o -m 1 'https://[^"]*' "$root/bazel/repositories.bzl")
  if curl -fsIL --connect-timeout 10 -o /dev/null "$pinned"; then
    : >"$settings"
    return
  fi
  say "the rule sets' archives are out of reach; taking them from Debian's packages"
  rm -rf "$work"
  has apt-get && unpack_debian_rule_sets "$work" ||
    fail "Debian's packages are out of reach too. Download the archives that bazel/repositories.bzl lists into a folder, and run bazel with --distdir=FOLDER"
  print_overrides "$work" >"$settings.part"
  mv "$settings.part" "$settings"
}
