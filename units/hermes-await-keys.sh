# Written by fleetmem. Usage: sh await-keys.sh KEYS_FILE [VARIABLE FILE]...
# Returns once the keys file is there. Given files of this host that hold every key, it makes it itself.
set -eu
keys=$1
shift
if [ $# -gt 0 ]; then
    umask 077
    mkdir -p "${keys%/*}"
    [ -O "${keys%/*}" ]
    while [ $# -gt 0 ]; do
        value=$(sed 's/\r$//; s/[\\"$`]/\\&/g' "$2")
        printf '%s="%s"\n' "$1" "$value"
        shift 2
    done > "$keys.new"
    mv "$keys.new" "$keys"
fi
[ -O "$keys" ] || echo "Waiting for keys, which 'fleetmem run' or 'fleetmem apply' sends."
until [ -O "$keys" ]; do sleep 1; done
