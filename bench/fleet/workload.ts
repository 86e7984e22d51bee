// What the fleet is made of, and what it is told to hold.
import type { JsonObject } from '@trueup/shared/json';

export const resourcesPerHost = 50;
export const sharedPath = '/etc/app/shared.conf';
export const ownPath = '/etc/app/host.conf';
/** Edited by hand before the gate runs. */
export const driftedPath = '/etc/app/conf.d/0.conf';
export const unblockedPath = '/etc/app/ready.conf';

export const hostName = (index: number): string => `host-${String(index).padStart(6, '0')}`;
const addressOf = (index: number): string => `10.${index >> 16}.${(index >> 8) & 255}.${index & 255}`;

export const sharedContent = (release: number): string => `release = ${release}\n`;
export const ownContent = (index: number, release: number): string =>
  `name = ${hostName(index)}\nlisten = ${addressOf(index)}\nrelease = ${release}\n`;

export interface SiteShape {
  release: number;
  /** The file that carries the release is a template that differs for each host. */
  perHost?: boolean;
  /** One more policy, for the first so many hosts, which each is blocked from until one of its facts changes. */
  blocked?: number;
  /** A change goes to a canary, and then to a quarter of the hosts at a time. */
  inSteps?: boolean;
}

export function siteOf({ release, perHost, blocked, inSteps }: SiteShape): object {
  const file = (name: string, content: string): object => ({ type: 'file', name, content, mode: '0644' });
  const steady = Array.from({ length: resourcesPerHost - 1 }, (_, index) =>
    file(`/etc/app/conf.d/${index}.conf`, `# Part ${index} of the app's settings.\nworkers = ${index}\nlog = info\n`),
  );
  const changing = perHost
    ? file(ownPath, `name = {{ host.name }}\nlisten = {{ facts.network.ipv4 }}\nrelease = ${release}\n`)
    : file(sharedPath, sharedContent(release));
  const app = { target: 'all', resources: [...steady, changing] };
  if (inSteps) return { policies: { app }, rollout: { canary: 1, batch: '25%', soak: '0s' } };
  if (!blocked) return { policies: { app } };
  const target = `host-[000000:${hostName(blocked - 1).slice('host-'.length)}]`;
  const ready = { target, requires: 'facts.custom.ready', resources: [file(unblockedPath, 'ready\n')] };
  return { policies: { app, ready } };
}

export function factsOf(index: number, ready = false): JsonObject {
  const ipv4 = addressOf(index);
  const mac = `52:54:00:${index.toString(16).padStart(6, '0').match(/../g)?.join(':')}`;
  const disk = (name: string, mount: string): JsonObject => ({
    device: `/dev/${name}`,
    mount,
    type: 'ext4',
    size: 5e10,
  });
  return {
    hostname: hostName(index),
    os: { id: 'debian', family: 'debian', name: 'Debian GNU/Linux 12 (bookworm)', version: '12', codename: 'bookworm' },
    kernel: { release: '6.1.0-28-amd64', build: '#1 SMP PREEMPT_DYNAMIC Debian 6.1.119-1', architecture: 'x86_64' },
    memory: { total: 8 * 2 ** 30, swap: 0 },
    cpu: { vendor: 'GenuineIntel', model: 'Xeon Processor (Cascadelake)', cores: 4, threads: 8 },
    network: {
      ipv4,
      gateway: '10.0.0.1',
      interfaces: {
        lo: { ipv4: ['127.0.0.1/8'], ipv6: ['::1/128'], mtu: 65_536 },
        eth0: { mac, ipv4: [`${ipv4}/8`], ipv6: [`fd00::${index.toString(16)}/64`], mtu: 1500 },
      },
    },
    disks: [disk('vda1', '/'), disk('vdb1', '/var'), disk('vdc1', '/srv')],
    virtualisation: { type: 'kvm', role: 'guest' },
    custom: { ready, rack: `r${index % 40}` },
  };
}

/** As many as a small Debian server has. */
export const installedPackages = Object.fromEntries(
  Array.from({ length: 400 }, (_, index) => [`package-${index}`, `1.${index}.0-1+deb12u1`]),
);
