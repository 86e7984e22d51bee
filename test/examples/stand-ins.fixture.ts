// Packages, services, users and the firewall need a whole machine; test/guest has their tests. These stand in for them
// in one host's folder. What a package or a service needs done is still decided by the real providers' `diff`.
import { appendFileSync, chmodSync, mkdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { parseDpkgStatus } from '@trueup/agent/facts/packages';
import { userProvider } from '@trueup/agent/providers/accounts/user';
import { packageProvider } from '@trueup/agent/providers/packages/package';
import { defineProvider } from '../../packages/agent/src/providers/provider.ts';
import { writeFiles } from '../support/trueup-command.ts';

const statusFile = 'var/lib/dpkg/status';
const ownAccount = (name: string, home: string) =>
  `${name}:x:${process.getuid()}:${process.getgid()}::${home}:/bin/sh\n`;

/** Runs the machine's nginx or haproxy on a copy of the config in which paths lie under the root, as the test's user. */
const underRoot = String.raw`#!/bin/sh
program=$(basename "$0") root=$(dirname "$(dirname "$0")")
temporary=$(for kind in client_body proxy fastcgi uwsgi scgi; do printf '%s_temp_path %s/run;' $kind "$root"; done)
for word; do
  shift
  if [ -f "$word" ]; then
    copy=$root/run/$(basename "$word")
    sed -E -e "s# /(etc|run|srv|var)/# $root/\1/#" -e '/^ +(user|group) /d' -e "s/^user .*/user $(id -un) $(id -gn);/" \
      -e "s#^http \{#&$temporary#" "$word" > "$copy"
    word=$copy
  fi
  set -- "$@" "$word"
done
PATH=/usr/sbin:/usr/bin:/sbin:/bin exec "$program" "$@"
`;

export function writePackages(root: string, versions: Record<string, string>) {
  const entries = Object.entries(versions).map(
    ([name, version]) => `Package: ${name}\nStatus: install ok installed\nVersion: ${version}\n\n`,
  );
  writeFiles(root, { [statusFile]: entries.join('') });
}

export const packagesIn = (root: string) => parseDpkgStatus(readFileSync(path.join(root, statusFile), 'utf8'));

export function layOutMachine(root: string) {
  writeFiles(root, {
    'etc/passwd': ownAccount('root', '/root'),
    'etc/hosts': '127.0.0.1 localhost\n',
    'etc/nginx/mime.types': 'types { text/html html; }\n',
    'bin/nginx': underRoot,
    'bin/haproxy': underRoot,
  });
  for (const program of ['nginx', 'haproxy']) chmodSync(path.join(root, 'bin', program), 0o755);
  for (const folder of ['root', 'run', 'var/log/nginx']) mkdirSync(path.join(root, folder), { recursive: true });
}

export function standIn(like, { observe, change, ...rest }) {
  const { needsRealMachine, events, watches, watchesFound, inverse, ...kept } = like;
  return defineProvider({
    ...kept,
    observe: async (resources) => resources.map(observe),
    async apply(work) {
      const results = [];
      for (const each of work) results.push((await change(each)) ?? {});
      return results;
    },
    ...rest,
  });
}

/** Edits the root's dpkg status file, which the agent's real package report reads. */
export const packageStandIn = (root: string) =>
  standIn(packageProvider, {
    observe({ name }) {
      const version = packagesIn(root)[name];
      return { status: version ? 'installed' : 'missing', versions: version ? [[version]] : [], held: false };
    },
    change: ({ resource }) =>
      writePackages(root, { ...packagesIn(root), [resource.name]: resource.spec.version ?? '1' }),
  });

/** Each user has the test's own uid. */
export const userStandIn = (root: string) =>
  standIn(userProvider, {
    observe: ({ name }) => readFileSync(path.join(root, 'etc/passwd'), 'utf8').includes(`\n${name}:`),
    diff: (_resource, exists) => (exists ? undefined : { action: 'create', diff: '' }),
    change({ resource: { name, spec } }) {
      mkdirSync(path.join(root, spec.home), { recursive: true });
      appendFileSync(path.join(root, 'etc/passwd'), ownAccount(name, spec.home));
    },
  });

/** Keeps the rules in a map, and filters nothing. */
export const firewallStandIn = (rules: Map<string, unknown>) =>
  standIn(
    { kind: 'state', type: 'firewall' },
    {
      observe: ({ name }) => JSON.stringify(rules.get(name)),
      diff: ({ spec }, held) => (held === JSON.stringify(spec) ? undefined : { action: 'update', diff: '' }),
      change: ({ resource }) => void rules.set(resource.name, resource.spec),
    },
  );
