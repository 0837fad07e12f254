#!/usr/bin/env bash
# Packs bin/ into this platform's release archives. Run it through `make dist`.
set -euo pipefail
cd "$(dirname "$0")/.."
suffix=$1-$(go env GOOS)-$(go env GOARCH)
full=headroom-$suffix
plugin=kubectl-headroom-$suffix

# licenses DIR PACKAGE... copies the licences of the modules that the packages link.
licenses() {
	local to=$1 module dir
	shift
	go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' "$@" | sort -u |
		while read -r module dir; do
			mkdir -p "$to/$module"
			find "$dir" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'notice*' -o -iname 'copying*' \) \
				-exec install -m 644 {} "$to/$module" \;
		done
}

rm -rf dist
mkdir -p "dist/$full/bin" "dist/$plugin"

# The sandbox finds its control plane and the third-party CRDs beside itself.
cp bin/headroom-{controller,scheduler,sandbox} bin/kubectl{,-headroom} \
	bin/kube-{apiserver,controller-manager,scheduler} bin/etcd bin/kwok "dist/$full/bin"
bin/headroom-sandbox export-crds "dist/$full/bin/crds"
cp -R ./*.md docs manifests "dist/$full"
find "dist/$full" -name '*.go' -delete
licenses "dist/$full/licenses" ./cmd/... tool

cp bin/kubectl-headroom "dist/$plugin"
licenses "dist/$plugin/licenses" ./cmd/kubectl-headroom

# kubectl looks for a plugin's completion under this name.
for dir in "dist/$full/bin" "dist/$plugin"; do
	ln -s kubectl-headroom "$dir/kubectl_complete-headroom"
done

cd dist
for name in "$full" "$plugin"; do
	tar -czf "$name.tar.gz" "$name"
	rm -rf "$name"
done
# macOS has only shasum.
$(command -v sha256sum || echo shasum -a 256) ./*.tar.gz >SHA256SUMS
ls -lh
