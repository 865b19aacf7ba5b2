#!/bin/sh
# Unpacks debs/*.deb into the current folder, so that its programs run from there.
# $1 names the folder for their shared libraries.
set -eu
libraries=$1

# Libraries for A- and R-profile cores are two thirds of the compiler's size.
for package in debs/*.deb; do
  dpkg-deb --fsys-tarfile "$package" |
    tar -x --no-same-owner --exclude=./etc --exclude=./usr/share/doc --exclude=./usr/share/man \
      --exclude='*/arm/v5te' --exclude='*/thumb/v7' --exclude='*/thumb/v7+*' \
      --exclude='*/thumb/v7-[ar]*' --exclude='*/thumb/v7ve*' --exclude='*/thumb/v8-a*'
done
rm -r debs
# These would lead out to the machine's own files.
find . -type l -lname '/*' -delete

mkdir "$libraries"
find lib usr/lib -maxdepth 2 -path '*-linux-gnu/*' -name '*.so*' -xtype f \
  -exec ln -L -t "$libraries" {} + 2>/dev/null || true

# Unlike LD_LIBRARY_PATH, a search path inside a program does not reach the ones that it starts.
# The second entry is for a remote executor, which gets copies in the repository's top folders.
find usr/bin usr/lib/gcc usr/lib/arm-none-eabi/bin -type f -perm -u+x ! -name patchelf 2>/dev/null |
  while read -r program; do
    usr/bin/patchelf --print-interpreter "$program" >/dev/null 2>&1 || continue
    relative=$(realpath --relative-to="$(dirname "$program")" "$libraries")
    usr/bin/patchelf --force-rpath --set-rpath "\$ORIGIN/$relative:\$ORIGIN/../$libraries" "$program"
  done
rm usr/bin/patchelf
