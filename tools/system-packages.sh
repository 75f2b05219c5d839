#!/bin/sh
# Check for the Debian or Ubuntu packages that "python", "screen", "tests" or "windows" needs.
# As root, install those that are missing; otherwise print the command that does.
set -eu

qt="libegl1 libgl1 libglib2.0-0 libdbus-1-3 libfontconfig1 libxkbcommon0 libx11-6"
x11="libxkbcommon-x11-0 libx11-xcb1"
for part in cursor0 icccm4 image0 keysyms1 randr0 render0 render-util0 shape0 shm0 sync1 util1 \
    xfixes0 xkb1; do
    x11="$x11 libxcb-$part"
done

command -v dpkg-query >/dev/null || exit 0
case $1 in
    python) "${PYTHON:-python3}" -c 'import ensurepip' 2>/dev/null && exit 0; wanted=python3-venv ;;
    screen) wanted="$qt $x11" ;;
    tests) wanted="$qt g++ fonts-dejavu-core" ;;
    windows) wanted="wine wine64 fonts-dejavu-core" ;;
esac
if [ "$1" = screen ] && [ -z "$(find /usr/share/fonts -name '*.[ot]tf' 2>/dev/null)" ]; then
    wanted="$wanted fonts-dejavu-core"
fi

missing=
for package in $wanted; do
    # Since 2024 some packages end in t64.
    dpkg-query -W -f='${Status}\n' "$package" "${package}t64" 2>/dev/null | grep -q 'ok installed' ||
        missing="$missing $package"
done
[ -n "$missing" ] || exit 0

if [ "$(id -u)" -ne 0 ]; then
    echo "Some system packages are missing. Install them with:" >&2
    echo "  sudo apt-get install$missing" >&2
    exit 1
fi
apt-get update -qq
# shellcheck disable=SC2086
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
