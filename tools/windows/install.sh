#!/bin/sh
# Puts a Windows Python with the project's requirements into a folder, and a Wine to run it in.
#
#   sh tools/windows/install.sh FOLDER PIP
#
# FOLDER/python then starts that Python on this checkout. This needs Debian 12's Wine, micromamba
# and about 2 GB, and changes nothing outside the folder.
set -eu

folder=$(realpath --canonicalize-missing "$1")
pip=$2
here=$(dirname "$(realpath "$0")")
project=$(realpath "$here/../..")
packages=$folder/runtime/Lib/site-packages

if ! command -v micromamba >/dev/null; then
    echo "The Windows Python comes from conda-forge. Install micromamba to fetch it." >&2
    exit 1
fi

rm -rf "$folder"
micromamba create --yes --quiet --platform win-64 --override-channels --channel conda-forge \
    --prefix "$folder/runtime" python=3.11
# To Wine, lib and Lib are one name.
rm -rf "$folder/runtime/lib" "${folder:?}/runtime/bin"

# pip reads markers as on Linux, so what only Windows needs is named. Wine 8 lacks libraries that
# later versions of PySide6 and safetensors load.
"$pip" wheel --quiet --no-deps --wheel-dir "$folder/wheel" "$project"
"$pip" install --quiet --no-compile --no-warn-conflicts --only-binary :all: --target "$packages" \
    --platform win_amd64 --python-version 3.11 \
    "$(ls "$folder"/wheel/*.whl)[files]" pytest pytest-qt pytest-xdist \
    colorama tzdata 'PySide6-Essentials==6.8.*' safetensors==0.4.2

# The checkout takes the place of the installed copy.
for part in compute/normscope app/normscope_app resources/normscope_resources; do
    rm -r "${packages:?}/$(basename "$part")"
    echo "Z:$project/$(dirname "$part")"
done >"$packages/normscope.pth"

mkdir "$folder/fonts" "$folder/second-drive"
cp /usr/share/fonts/truetype/dejavu/DejaVuSans.ttf /usr/share/fonts/truetype/dejavu/DejaVuSans-Bold.ttf \
    "$folder/fonts"

cp "$here/python.sh" "$folder/python"
chmod +x "$folder/python"
