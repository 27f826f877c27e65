# shellcheck shell=bash
# What the entry scripts share. Sourcing it sets $root. Progress goes to standard error, so that a
# caller's standard output holds results alone.

set -euo pipefail
root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd -P)

# Packages are installed without bytecode, so that only the few modules in use are ever compiled.
unset PYTHONDONTWRITEBYTECODE

say() { printf '%s\n' "$*" >&2; }

die() {
    say "error: $*"
    exit 1
}

# quietly COMMAND...: shows the command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) && return
    say "$output"
    return 1
}

has_apt() { command -v apt-get >/dev/null && command -v dpkg-query >/dev/null; }

# In the functions below a PACKAGE is a name, or names joined by | of which any one will do.

is_installed() {
    local names
    IFS='|' read -ra names <<<"$1"
    [[ $(dpkg-query -W -f '${db:Status-Status} ' "${names[@]}" 2>/dev/null) =~ (^| )installed ]]
}

is_offered() { [[ $(LC_ALL=C apt-cache policy "$1") == *'Candidate: '[0-9]* ]]; }

# Prints the first of a PACKAGE's names that apt can install, else the last, for apt to refuse.
installable_name() {
    local names name
    IFS='|' read -ra names <<<"$1"
    for name in "${names[@]}"; do
        is_offered "$name" && break
    done
    echo "$name"
}

# need_packages PACKAGE...: installs the missing ones. Does nothing on a system without apt.
need_packages() {
    has_apt || return 0
    local package missing=() names=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q)
    for package; do
        is_installed "$package" || missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0

    local list=${missing[*]}
    list=${list// /, }
    list=${list//|/ or }
    say "Installing missing packages: $list"
    if (($(id -u) != 0)); then
        command -v sudo >/dev/null || die "there is no sudo; as root, install with apt-get: $list"
        apt=(sudo "${apt[@]}")
    fi
    # One broken third-party source fails the update, yet leaves the distribution's lists usable.
    if [[ -z ${SLUICE_APT_UPDATED-} ]]; then
        quietly "${apt[@]}" update || say "warning: apt-get update failed; using the lists at hand"
        export SLUICE_APT_UPDATED=1
    fi
    for package in "${missing[@]}"; do
        names+=("$(installable_name "$package")")
    done
    quietly "${apt[@]}" install -y --no-install-recommends -o DPkg::Lock::Timeout=120 "${names[@]}" ||
        die "could not install ${names[*]}"
}

# want_packages NAME...: the same for those that some releases lack. They are left out if apt's lists
# do not have them, so call it after need_packages, which has updated those on a new system.
want_packages() {
    has_apt || return 0
    local name offered=()
    for name; do
        if is_installed "$name" || is_offered "$name"; then
            offered+=("$name")
        else
            say "warning: apt does not offer $name, so what needs it is left out"
        fi
    done
    need_packages "${offered[@]}"
}

# build_in FOLDER [TARGET...]: ninja, silent if there is nothing to do. Its line per file is
# progress on a terminal and noise in a log.
build_in() {
    local ninja=(ninja -C "$@")
    quietly ninja -C "$1" build.ninja
    [[ $("${ninja[@]}" -n 2>&1) == *'no work to do'* ]] && return
    say "Building in ${1#"$root"/}/"
    if [[ -t 2 ]]; then
        "${ninja[@]}" >&2
    else
        "${ninja[@]}" | sed -E '/^(\[[0-9]+\/[0-9]+\] |ninja: Entering)/d' >&2
    fi
}

# build_installable FOLDER [TARGET...]: what `meson install` copies, without the unit tests.
build_installable() {
    local listed targets
    quietly ninja -C "$1" build.ninja
    listed=$(meson introspect --targets "$1" | python3 -c '
import json, os, sys
for target in json.load(sys.stdin):
    if target["installed"]:
        print(os.path.relpath(os.path.realpath(target["filename"][0]), os.path.realpath(sys.argv[1])))
' "$1")
    mapfile -t targets <<<"$listed"
    build_in "$@" "${targets[@]}"
}

# need_python_packages FOLDER REQUIREMENTS: makes FOLDER a Python environment that meets the file.
need_python_packages() {
    local folder=$1 stamp python=python3
    stamp="$folder/installed-$(basename "$2")"
    [[ -x $folder/bin/python ]] && cmp -s "$2" "$stamp" && return
    if has_apt; then
        need_packages python3-venv
        python=/usr/bin/python3
    fi
    say "Installing ${2#"$root"/} into ${folder#"$root"/}/"
    [[ -x $folder/bin/python && -e $folder/bin/pip ]] || quietly "$python" -m venv --clear "$folder" ||
        die "could not make a Python environment; Python 3.10 or later with venv is needed"
    quietly "$folder/bin/python" -m pip install --no-compile --only-binary :all: -r "$2" ||
        die "pip could not install $2; it needs to reach PyPI"
    cp "$2" "$stamp"
}
