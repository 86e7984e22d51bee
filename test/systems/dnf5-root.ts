// A real dnf 5, which of Debian's suites only unstable has. Its packages are unpacked into a folder, and it runs there.
import { execFileSync } from 'node:child_process';
import { createRunCommand } from '@trueup/agent/host/run-command';
import { standaloneContext } from '@trueup/agent/providers/contract/standalone-context';
import type { ProviderContext } from '@trueup/agent/providers/provider';

export const dnf5RootNeeds = ['root', 'apt-get', 'dpkg-deb', 'chroot'];

// apt keeps the machine's own settings, and has sources, lists and a cache apart from the machine's.
const unpack = `
  cache=\${XDG_CACHE_HOME:-$HOME/.cache}/trueup/dnf5
  mkdir -p "$cache/lists/partial" "$cache/archives/partial" "$cache/none"
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Identifier: Packages' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
  echo "deb \${mirror:-http://deb.debian.org/debian} sid main" >"$cache/sources.list"
  : >"$cache/status"
  apt() {
    apt-get -qq -o Dir::Cache="$cache" -o Dir::State::lists="$cache/lists" -o Dir::State::status="$cache/status" \\
      -o Dir::Etc::sourcelist="$cache/sources.list" -o Dir::Etc::sourceparts="$cache/none" \\
      -o Acquire::Languages=none -o APT::Sandbox::User=root "$@"
  }
  apt update
  apt autoclean
  apt --download-only --no-install-recommends install base-files dnf5 rpm
  for deb in "$cache"/archives/*.deb; do dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink; done

  # As on Fedora.
  ln -sf dnf5 usr/bin/dnf
  mkdir -p etc/yum.repos.d
  echo 42 >etc/dnf/vars/releasever
  rm etc/dnf/libdnf5-plugins/*.conf
  cp -r /usr/lib/locale usr/lib/
  cp -a /dev/null /dev/urandom dev/`;

/** Fills `root`, and gives a context whose commands see no other files. */
export function dnf5Root(root: string): ProviderContext {
  execFileSync('sh', ['-ec', unpack], { cwd: root, stdio: 'pipe' });
  const run = createRunCommand({ root });
  return {
    ...standaloneContext({ root, stateDir: `${root}/run` }),
    run: (command) => run({ ...command, argv: ['chroot', root, ...command.argv] }),
  };
}
