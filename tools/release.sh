#!/bin/sh
# Writes an archive for each target, such as linux/arm64, and their checksums.
set -eu
out=${1:?usage: [VERSION=v1.2.3] release.sh FOLDER [OS/ARCH...]}
shift
supported='linux/amd64 linux/arm64 darwin/amd64 darwin/arm64'
targets=${*:-$supported}
version=${VERSION:-$(git describe --tags --always --dirty)}

fail() { echo "release: $1" >&2; exit 1; }
case $version in *[!A-Za-z0-9.+_-]*) fail "the version \"$version\" may have only letters, digits and .+_-" ;; esac
for target in $targets; do
	case " $supported " in *" $target "*) ;; *) fail "no target $target; there are $supported" ;; esac
done

mkdir -p "$out"
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
for target in $targets; do
	name=itx_${version}_${target%/*}_${target#*/}
	mkdir "$stage/$name"
	# Without the tag, gRPC links a debug page whose templates make the linker keep every method: 17 MB.
	CGO_ENABLED=0 GOWORK=off GOOS=${target%/*} GOARCH=${target#*/} \
		go build -tags grpcnotrace -trimpath -ldflags "-s -w -X github.com/itx/itx/internal/cli.release=$version" -o "$stage/$name/itx" ./cmd/itx
	cp -R README.md CHANGELOG.md docs "$stage/$name"
	mkdir "$stage/$name/examples"
	cp examples/*.ts "$stage/$name/examples"
	# Without COPYFILE_DISABLE, the tar of macOS adds a ._ file beside each.
	COPYFILE_DISABLE=1 tar -czf "$out/$name.tar.gz" --owner=0 --group=0 -C "$stage" "$name"
	echo "$out/$name.tar.gz"
done

# It covers the archives that earlier runs made of this version too.
cd "$out"
sum=$(command -v sha256sum || echo shasum -a 256)
$sum "itx_${version}"_*.tar.gz >"itx_${version}_checksums.txt"
echo "$out/itx_${version}_checksums.txt"
