# Written by fleetmem. Usage: sh await-keys.sh KEYS_FILE [VARIABLE FILE]...
# Returns once the keys file is there. Given files of this host that hold every key, it makes it itself.
set -eu
keys=$1
shift
if [ $# -gt 0 ]; then
    umask 077
    mkdir -p "${keys%/*}"
    [ -O "${keys%/*}" ]
    mkdir -p "${keys%.env}.tmp"
    while [ $# -gt 0 ]; do
        value=$(LC_ALL=C sed '1s/^\xef\xbb\xbf//; s/\r$//; s/[\\"$`]/\\&/g' "$2")
        case $value in *[![:space:]]*) ;; *) echo "$2 is empty. Put the secret in it." >&2; exit 1 ;; esac
        printf '%s="%s"\n' "$1" "$value"
        shift 2
    done > "$keys.new"
    mv "$keys.new" "$keys"
fi
[ -O "$keys" ] || echo "Waiting for keys, which 'fleetmem run' or 'fleetmem apply' sends."
until [ -O "$keys" ]; do sleep 1; done
