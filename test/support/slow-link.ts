import { expect } from 'vitest';
import { networkNamespace } from './network-namespace.ts';
import { temporaryFolder } from './temporary-folder.ts';
import { startProgram } from './trueup-command.ts';

/** For `describeWith`. */
export const slowLinkNeeds = ['root', 'ip', 'unshare', 'nsenter', 'vde_switch', 'wirefilter'];

export const farAddress = '10.77.0.1';
/** `near` has a route to it, and nothing ever answers. */
export const deadAddress = 'fd77::1';

/**
 * Two network namespaces with a wire between them, which delays and loses packets in both directions. The wire is a
 * process, since not every kernel has netem.
 */
export async function slowLink({ delayMs, lossPercent }: { delayMs: number; lossPercent: number }) {
  const [near, far, hub] = [await networkNamespace(), await networkNamespace(), `${temporaryFolder()}/hub`];
  await near.shell('for tap in near far; do ip tuntap add $tap mode tap; done');
  // Each ends when its input does, and `startProgram` keeps that open.
  startProgram([...near.inside, 'vde_switch', '--hub', '--tap', 'near', '--sock', hub]);
  await expect.poll(() => near.shell(`ls ${hub}`)).toContain('ctl');
  const faults = ['-d', String(delayMs), '-l', String(lossPercent)];
  startProgram([...near.inside, 'wirefilter', '-v', `${hub}:tap://far`, ...faults]);
  await expect.poll(() => near.shell('ip link set far up; ip link show far')).toContain('LOWER_UP');

  // With fixed neighbours, a first connection takes no longer than a later one.
  const [nearMac, farMac, nobody] = ['02:00:00:00:00:02', '02:00:00:00:00:01', '02:00:00:00:00:99'];
  await near.shell(`ip link set far netns ${far.pid}
    ip link set near address ${nearMac} up
    ip address add 10.77.0.2/24 dev near; ip neighbour add ${farAddress} lladdr ${farMac} dev near
    ip address add fd77::2/64 dev near nodad; ip neighbour add ${deadAddress} lladdr ${nobody} dev near`);
  await far.shell(`ip link set far address ${farMac} up
    ip address add ${farAddress}/24 dev far; ip neighbour add 10.77.0.2 lladdr ${nearMac} dev far`);
  return { near, far };
}
