#!/usr/bin/env bash
# `sim hil` with CURVE, across a veth pair between two new network namespaces. Needs root and
# iproute2. Arguments go to `sim hil`.
set -euo pipefail
bin=$(cd "$(dirname "$0")/.." && pwd)/.venv/bin
robot=forestall-robot-$$ brain=forestall-brain-$$ keys=$(mktemp -d) server=

clean_up() {
    [ -z "$server" ] || kill "$server" || true
    ip netns delete "$robot" || true
    ip netns delete "$brain" || true
    rm -r "$keys"
}
trap clean_up EXIT

ip netns add "$robot"
ip netns add "$brain"
ip link add wire netns "$robot" type veth peer name wire netns "$brain"
ip -n "$robot" address add 192.0.2.1/24 dev wire
ip -n "$brain" address add 192.0.2.2/24 dev wire
for host in "$robot" "$brain"; do
    ip -n "$host" link set wire up
    ip -n "$host" link set lo up
done

"$bin/runtime" keygen "$keys/server"
"$bin/runtime" keygen "$keys/robot"
ip netns exec "$brain" "$bin/runtime" serve --policy ites-point-goal --bind tcp://192.0.2.2:5555 \
    --key "$keys/server.key_secret" --allow "$keys/robot.key" &
server=$!
ip netns exec "$robot" "$bin/sim" hil --connect tcp://192.0.2.2:5555 \
    --key "$keys/robot.key_secret" --server-key "$keys/server.key" "$@"
