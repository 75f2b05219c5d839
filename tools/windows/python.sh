#!/bin/bash
# Runs the Windows Python that lies beside this script, under Wine.
set -euo pipefail

here=$(dirname "$(realpath "$0")")
wine=/usr/lib/wine/wine64
server=/usr/lib/wine/wineserver

export WINEPREFIX="$here/prefix" WINEARCH=win64 WINEDEBUG=-all LANG=C.UTF-8
# No .NET, browser or menu entries; and Microsoft's C runtime, which NumPy needs, before Wine's.
export WINEDLLOVERRIDES='mscoree,mshtml=;winemenubuilder.exe=d;ucrtbase=n,b'
# Wine passes on a variable of Qt's only under this longer name.
export WINEQT_QPA_FONTDIR="Z:$here/fonts"
export SECOND_DRIVE='D:\'

quietly() {
    "$@" </dev/null >/dev/null 2>&1
}

if [ ! -d "$WINEPREFIX" ]; then
    quietly $wine wineboot --init
    quietly $wine winecfg -v win10
    $server --wait
    ln -s "$here/second-drive" "$WINEPREFIX/dosdevices/d:"
fi

# Wine's services start apart from Python, or they would keep its output open.
if quietly $server --persistent; then
    trap '$server --kill' EXIT
    quietly $wine wineboot
fi
# Under Wine, Python starts only if its output is a pipe or a terminal.
$wine "$here/runtime/python.exe" "$@" </dev/null 2>&1 | cat
