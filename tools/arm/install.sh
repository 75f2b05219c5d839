#!/bin/sh
# Puts the Arm builds of OpenVINO and ONNX Runtime into a folder, with an emulator to run them.
#
#   sh tools/arm/install.sh FOLDER PIP
#
# FOLDER/python then starts an Arm Python. This needs Debian 12 and about 420 MB, and changes
# nothing outside the folder.
set -eu

folder=$(realpath --canonicalize-missing "$1")
pip=$2
system=$folder/system
downloads=$folder/downloads

# Runs apt for an empty system of some architecture, so that it needs no root.
apt_for() {
    architecture=$1
    shift
    state=$downloads/$architecture
    mkdir -p "$state/lists/partial" "$state/archives/partial"
    touch "$state/status"
    apt-get -qq -o Debug::NoLocking=1 -o Dir::Cache="$state" \
        -o Dir::State::Lists="$state/lists" -o Dir::State::status="$state/status" \
        -o APT::Architecture="$architecture" -o APT::Architectures="$architecture" "$@"
}

# Unpacks some packages, and all that they need, into a folder.
unpack() {
    target=$1
    architecture=$2
    shift 2
    apt_for "$architecture" update
    apt_for "$architecture" install --yes --download-only --no-install-recommends "$@"
    for package in "$downloads/$architecture"/archives/*.deb; do
        dpkg --extract "$package" "$target"
    done
}

# The emulator would show the host's own processor, on which ONNX Runtime crashes.
describe_a_neoverse_n1() {
    for core in $(seq "$(nproc --all)"); do
        printf '%s\t: %s\n' processor $((core - 1)) \
            Features 'fp asimd atomics fphp asimdhp cpuid asimdrdm asimddp' \
            'CPU implementer' 0x41 'CPU architecture' 8 'CPU variant' 0x3 'CPU part' 0xd0c \
            'CPU revision' 1
        echo
    done
}

unpack "$system" arm64 python3.11 libstdc++6
unpack "$downloads/emulator" "$(dpkg --print-architecture)" qemu-user-static
mv "$downloads/emulator/usr/bin/qemu-aarch64-static" "$folder/qemu"
rm -r "$downloads"

mkdir -p "$system/proc"
describe_a_neoverse_n1 >"$system/proc/cpuinfo"

"$pip" install --quiet --upgrade --no-deps --only-binary :all: --target "$folder/packages" \
    --python-version 3.11 --platform manylinux_2_28_aarch64 --platform manylinux_2_35_aarch64 \
    numpy==2.4.6 onnxruntime==1.32.0 openvino==2026.5.1

cat >"$folder/python" <<'END'
#!/bin/sh
here=$(dirname "$(realpath "$0")")
export PYTHONHOME="$here/system/usr" PYTHONPATH="$here/packages" OPENBLAS_NUM_THREADS=1
exec "$here/qemu" -cpu neoverse-n1 -L "$here/system" "$here/system/usr/bin/python3.11" "$@"
END
chmod +x "$folder/python"
