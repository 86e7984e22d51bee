/** What the bootstrap line runs, with the server's bootstrap address, a join token and options for `install`. */
export function bootstrapScript(digestsByArchitecture: Map<string, string>): string {
  const known = [...digestsByArchitecture].map(([architecture, digest]) => `  ${architecture}) digest=${digest} ;;\n`);
  return `#!/bin/sh
set -eu
fail() { echo "$1" >&2; exit 1; }
base=$1 token=$2
shift 2
[ "$(uname -s)" = Linux ] || fail "The agent runs on Linux only."
libc=$(getconf GNU_LIBC_VERSION 2>/dev/null) || fail "The agent needs glibc. This machine has another C library, such as Alpine's musl."
case $libc in
  'glibc 2.'? | 'glibc 2.1'? | 'glibc 2.2'[0-7]) fail "The agent needs glibc 2.28, as in RHEL 8 and Ubuntu 20.04, or later. This machine has $libc." ;;
esac
# Minimal images of RHEL have no tar.
for tool in tar gzip; do
  command -v $tool >/dev/null || fail "The bootstrap needs $tool. Install that first, or use the agent's .rpm or .deb."
done
[ "$(id -u)" = 0 ] || fail "The bootstrap must be run as root."
[ -d /run/systemd/system ] || fail "The bootstrap needs a machine that runs systemd."

# As Node names them.
architecture=$(uname -m | sed 's/^x86_64$/x64/; s/^aarch64$/arm64/; s/^armv7l$/arm/; s/^ppc64le$/ppc64/')
case $architecture in
${known.join('')}  *) fail "The server has no agent for $architecture. Build one with 'npm run package', and copy the tarball to releases/ in the server's data folder." ;;
esac

pinned=
[ ! -e ca.pem ] || pinned='--cacert ca.pem --capath .'
curl -fsSg -y 60 --retry 20 --retry-connrefused $pinned -o agent.tar.gz "$base/trueup-agent-linux-$architecture.tar.gz"
echo "$digest  agent.tar.gz" | sha256sum -c --status || fail "The agent that was downloaded has the wrong SHA-256."

mkdir -p /opt /usr/local/bin
tar -xzf agent.tar.gz -C /opt
ln -sf /opt/trueup-agent/trueup-agent /usr/local/bin/trueup-agent
TRUEUP_JOIN_TOKEN=$token exec /opt/trueup-agent/trueup-agent install "$@"
`;
}
