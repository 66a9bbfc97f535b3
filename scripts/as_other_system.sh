#!/usr/bin/env bash
# Runs pytest as Windows, under Wine, or as Linux on Arm, under QEMU. Neither says anything about speed.
# Needs micromamba, and Debian's wine and wine64, or qemu-user.
#
#     scripts/as_other_system.sh windows|arm [PYTEST ARGUMENTS]
set -euo pipefail
cd "$(dirname "$0")/.."
system=$1 && shift
home=${OTHER_SYSTEMS:-$PWD/build}/$system

if [ "$system" = windows ]; then
    conda=(--platform win-64) wheels=(--platform win_amd64) site=$home/env/Lib/site-packages
else
    conda=(--platform linux-aarch64 sysroot_linux-aarch64) site=$home/env/lib/python3.12/site-packages
    wheels=()
    for tag in 2014 _2_17 _2_24 _2_26 _2_27 _2_28; do wheels+=(--platform "manylinux${tag}_aarch64"); done
fi

if [ ! "$home/installed" -nt pyproject.toml ]; then
    rm -rf "$home" && mkdir -p "$home"
    CONDA_OVERRIDE_GLIBC=2.28 micromamba create -q -y -p "$home/env" -c conda-forge python=3.12 "${conda[@]}"
    # pip follows this machine's markers, so it leaves out what click and selenium need on Windows alone.
    python3 -m pip install -q --python-version 3.12 --only-binary=:all: "${wheels[@]}" --target "$site" \
        ".[onnx,ncnn,serve]" pytest hypothesis pycocotools selenium colorama cffi
    rm -rf "$site/darknet_py"
    touch "$home/installed"
fi

if [ "$system" = windows ]; then
    # Wine 8 lacks these two, and its C runtime lacks some of NumPy's functions.
    echo 'import sys, _winapi; sys.modules["_wmi"] = None; del _winapi.CopyFile2' >"$site/sitecustomize.py"
    export WINEPREFIX=$home/wine WINEDEBUG=-all WINEDLLOVERRIDES=ucrtbase=n,b PYTHONPATH=Z:$PWD
    python=(wine "$home/env/python.exe")
else
    # With this as its name, the interpreter can start others like itself.
    sysroot=$home/env/aarch64-conda-linux-gnu/sysroot python=("$home/env/bin/arm-python")
    printf '#!/bin/sh\nexec qemu-aarch64 -cpu neoverse-n1 -L "%s" -0 "$0" "%s" "$@"\n' \
        "$sysroot" "$home/env/bin/python3.12" >"${python[0]}"
    chmod +x "${python[0]}"
    export DARKNET_PY_CACHE=$home/cache PYTHONPATH=$PWD
fi
# Wine needs pipes.
: | "${python[@]}" -m pytest -q -p no:cacheprovider "$@" 2>&1 | cat
