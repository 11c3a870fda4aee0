#!/usr/bin/env bash
# package.sh WHEEL HOMEPAGE: writes krew's archive and manifest beside the wheel.
set -euo pipefail
here=$(dirname "$(realpath "$0")") out=$(dirname "$(realpath "$1")") wheel=$(basename "$1")
tar -czf "$out/kubectl-nodemeta.tar.gz" -C "$here" kubectl-nodemeta -C "$here/../.." LICENSE -C "$out" "$wheel"
sha256=$(sha256sum "$out/kubectl-nodemeta.tar.gz" | cut -d' ' -f1)
sed "s|@VERSION@|$(cut -d- -f2 <<<"$wheel")|; s|@HOMEPAGE@|$2|; s|@SHA256@|$sha256|" "$here/nodemeta.yaml" >"$out/krew.yaml"
