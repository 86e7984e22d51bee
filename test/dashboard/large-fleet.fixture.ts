import path from 'node:path';
import type { Host } from '@trueup/server/model/host';
import { sqliteBackend } from '@trueup/server/store/backends/sqlite';
import { chunks } from '@trueup/server/store/chunks';
import { encodeReport } from '@trueup/server/store/hosts/host-rows';
import { Transaction } from '@trueup/server/store/repositories';
import { Store } from '@trueup/server/store/store';
import { systemClock } from '@trueup/shared/clock';
import Sqlite from 'better-sqlite3';
import { onTestFinished } from 'vitest';

const roles = ['api', 'cache', 'compute', 'compute', 'edge'];
const sshDiff = '@@ -1,2 +1,2 @@\n Port 22\n-PermitRootLogin prohibit-password\n+PermitRootLogin no\n';

function report(host: Host, policy: string, status: string, resource: object) {
  const found = host.report.policies.find((each) => each.policy === policy);
  Object.assign(found, { status, resources: [{ appliedVersion: 1, status, ...resource }] });
}

export function fail(host: Host, message = 'No space left on device.') {
  report(host, 'shop', 'failed', { id: 'file:/etc/shop.conf', message });
}

function block(host: Host) {
  const reason = 'It requires facts.memory.total >= 8589934592, which does not hold.';
  host.desired.placements[0].blocked.push({ policy: 'shop', cause: 'requires', reason, since: Date.now() - 7_200_000 });
}

/** By a host's number. The first that fits is its trouble. */
const troubles: [fits: (number: number) => boolean, cause: (host: Host) => void][] = [
  [(number) => number % 499 === 7, (host) => fail(host)],
  [(number) => number % 2500 === 900, (host) => fail(host, 'Read-only file system.')],
  [
    (number) => number % 173 === 11,
    (host) => report(host, 'ssh', 'drifted', { id: 'file:/etc/ssh/sshd_config', diff: sshDiff }),
  ],
  [
    (number) => number % 3100 === 50,
    (host) => report(host, 'base', 'drifted', { id: 'file:/etc/motd', status: 'flapping' }),
  ],
  [(number) => number >= 2400 && number < 2520, block],
  [(number) => number >= 6000 && number < 6040, (host) => Object.assign(host, { server: null })],
  [(number) => number >= 8800 && number < 8950, (host) => host.desired.version++],
  [
    (number) => number % 1900 === 300,
    (host) =>
      host.desired.holds.push({ reason: 'Replacing a disk', by: 'admin', until: Date.now() + 3_600_000, since: 0 }),
  ],
];

function copyOf(model: Host, number: number, total: number): Host {
  const role = roles[Math.floor((number / total) * roles.length)];
  const name = `${role}-${String(number).padStart(4, '0')}`;
  const labels = { role, region: ['eu', 'us', 'ap'][number % 3] };
  const host = { ...structuredClone(model), name, enrolment: name, labels };
  troubles.find(([fits]) => fits(number))?.[1](host);
  return host;
}

async function addRepairs(store: Store, names: string[]) {
  const resources = [
    'file:/etc/resolv.conf',
    'file:/etc/motd',
    'service:chrony',
    'file:/etc/resolv.conf',
    'user:deploy',
  ];
  await store.write(async (tx) => {
    for (let bucket = 47; bucket >= 0; bucket--) {
      const now = tx.now - bucket * 1_800_000;
      const operations = Array.from({ length: bucket === 14 ? 70 : 3 + ((bucket * 7) % 11) }, (_, index) => ({
        host: names[(bucket * 211 + index * 37) % names.length],
        operation: {
          ...{ id: `${bucket}-${index}`, namespace: 'default', policy: 'base', resource: resources[index % 5] },
          ...{ version: 1, action: 'update', cause: 'drift', outcome: 'succeeded', at: now },
        },
      }));
      await new Transaction(tx.db, now).operations.add(operations);
    }
  });
}

async function withReports(edit, hosts: Host[]) {
  const reports = await edit.loadReports(hosts.map(({ name }) => name));
  for (const { name, report } of hosts) reports.set(name, report.agent, report.policies.map(encodeReport));
}

/**
 * Copies a real, converged host straight into the store of a running server, which is far cheaper than a socket for
 * each. The copies look connected, but answer nothing, so nothing can be applied afterwards.
 */
export async function addCopies(dataDir: string, modelName: string, total: number) {
  const store = await Store.open(sqliteBackend(new Sqlite(path.join(dataDir, 'trueup.db'))), systemClock);
  onTestFinished(() => store.close());
  const model = await store.hosts.get(modelName);
  const copies = Array.from({ length: total }, (_, number) => copyOf(model, number, total));
  for (const some of chunks(copies)) {
    await store.write(async (tx) => {
      await tx.hosts.edit([], (hosts) =>
        withReports(
          hosts,
          some.map((host) => hosts.add(host)),
        ),
      );
      await tx.blocked.replace(some, []);
    });
  }
  const names = copies.map(({ name }) => name);
  await addRepairs(store, names);
  return {
    names,
    edit: (some: string[], edit: (host: Host) => void) =>
      store.write((tx) =>
        tx.hosts.edit(some, (hosts) => {
          const edited = some.map((name) => hosts.get(name));
          for (const host of edited) edit(host);
          return withReports(hosts, edited);
        }),
      ),
    /** As if that rollout had taken in the copies, and failed on a few in its third step. */
    joinRollout: (id: number) =>
      store.write((tx) =>
        tx.rollouts.saveParticipants(
          id,
          names.map((name, rank) => {
            const step = rank < 2000 ? 2 + Math.floor(rank / 1000) : 0;
            const failure = step === 3 && rank % 170 === 0 && { status: 'failed', message: 'It went silent.' };
            return { name, rank: rank + 3, step, status: step ? 'healthy' : 'waiting', priorFailures: [], ...failure };
          }),
        ),
      ),
  };
}
