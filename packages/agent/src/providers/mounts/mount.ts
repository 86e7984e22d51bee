import { existsSync, readFileSync, statSync } from 'node:fs';
import type { Resource } from '@trueup/shared/protocol/catalog';
import type { MountSpec } from '@trueup/shared/resources/mount';
import { flush } from '../../host/flush.ts';
import { withPaths } from '../../host/managed-paths.ts';
import { mapPaced } from '../../host/paced.ts';
import { readManagedFile } from '../../host/read-file.ts';
import { writeFile } from '../../host/write-files.ts';
import { needsOf } from '../files/path-batch.ts';
import type { Applied, Failure, Provider, ProviderContext, Work } from '../provider.ts';
import { systemctl } from '../services/unit-status.ts';
import { asFailure, BatchSteps } from '../system/failing-alone.ts';
import { followOutput } from '../system/follow-output.ts';
import { runTool, toolOutput } from '../system/run-tool.ts';
import { editFile } from '../system/whole-files.ts';
import { editFstab, type FstabEntry, parseFstab } from './fstab.ts';
import {
  diffMount,
  entryChanges,
  isBind,
  type LiveMount,
  mountStep,
  type ObservedMount,
  parseMountInfo,
  remountOptions,
  wantedEntry,
} from './mount-plan.ts';

type Job = Work<MountSpec, ObservedMount>;

const fstabPath = '/etc/fstab';
const mountsChanged = 'mounts';

/** The number of the block device that a path or a tag such as `UUID=…` names. */
function deviceNumber(device: string): number | undefined {
  const [, tag, value] = /^(UUID|LABEL|PARTUUID|PARTLABEL)="?([^"]*)"?$/.exec(device) ?? [];
  const path = tag ? `/dev/disk/by-${tag.toLowerCase()}/${value}` : device;
  const stats = path.startsWith('/dev/') ? statSync(path, { throwIfNoEntry: false }) : undefined;
  return stats?.isBlockDevice() ? stats.rdev : undefined;
}

function isSameDevice(device: string, live: LiveMount): boolean | undefined {
  const [wanted, mounted] = [device, live.source].map(deviceNumber);
  if (wanted === undefined || mounted === undefined) return undefined;
  // The devices of one btrfs share its UUID, and the kernel shows any of them.
  return wanted === mounted || (live.fstype === 'btrfs' ? undefined : false);
}

function observe(resources: Resource<MountSpec>[], context: ProviderContext): Promise<(ObservedMount | Failure)[]> {
  const mounts = parseMountInfo(readFileSync('/proc/self/mountinfo'));
  return withPaths(context, (paths) => {
    const listed = parseFstab(readManagedFile(paths, fstabPath)?.content ?? Buffer.alloc(0));
    const observeOne = ({ name, spec }: Resource<MountSpec>): ObservedMount => {
      // The table comes first: touching the mount point of a dead NFS server would hang the agent.
      const live = mounts.get(name) ?? mounts.get(paths.follow(name).path);
      return { listed: listed.get(name), live, isSameDevice: live && isSameDevice(spec.device ?? '', live) };
    };
    return mapPaced(resources, observeOne, asFailure);
  });
}

function makeMountPoint(entry: FstabEntry, context: ProviderContext): Promise<void> {
  return withPaths(context, async (paths) => {
    if (paths.follow(entry.target).stat()) return;
    if (isBind(entry) && statSync(entry.device, { throwIfNoEntry: false })?.isFile()) {
      return writeFile(paths, { path: entry.target, content: '' });
    }
    paths.makeFolders(entry.target);
    await flush(paths);
  });
}

/** Given both the source and the target, mount takes nothing from fstab. */
const mountCommand = ({ device, target, fstype, options }: FstabEntry): string[] => [
  ...['mount', '--types', fstype, '--options', options],
  ...['--source', device, '--target', target],
];

async function changeLive({ resource: { name, spec }, observed }: Job, context: ProviderContext): Promise<void> {
  const step = mountStep(name, spec, observed);
  const wanted = wantedEntry(name, spec, observed);
  if (step === 'remount' && observed.live) {
    await toolOutput(context, mountCommand({ ...wanted, options: remountOptions(wanted, observed.live) }));
  }
  if (step === 'unmount' || step === 'replace') await toolOutput(context, ['umount', '--', name]);
  if (step !== 'mount' && step !== 'replace') return;
  try {
    await makeMountPoint(wanted, context);
    // A FUSE mount leaves a daemon behind, which must not end with the agent.
    await toolOutput(context, mountCommand(wanted), { outlive: true });
  } catch (error) {
    if (step === 'replace' && observed.listed) await runTool(context, mountCommand(observed.listed), { outlive: true });
    throw error;
  }
}

async function changeFstab(jobs: Job[], context: ProviderContext): Promise<void> {
  const changes = new Map<string, FstabEntry | undefined>();
  for (const { resource, observed } of jobs) {
    const wanted = resource.spec.state === 'absent' ? undefined : wantedEntry(resource.name, resource.spec, observed);
    if (wanted ? entryChanges(wanted, observed.listed).length > 0 : observed.listed) changes.set(resource.name, wanted);
  }
  if (changes.size === 0) return;
  await editFile(context, fstabPath, (content) => editFstab(content, changes));
  // systemd makes mount units from fstab, and would go on acting on the old ones.
  if (existsSync('/run/systemd/system')) await systemctl(context, 'daemon-reload');
}

async function apply(work: Job[], context: ProviderContext): Promise<(Applied | Failure)[]> {
  // What lies below goes away first, and comes last.
  const rank = ({ resource }: Job): number => resource.name.length * (resource.spec.state === 'absent' ? -1 : 1);
  const steps = new BatchSteps(work);
  const change = (job: Job): Promise<void> => changeLive(job, context);
  // An entry that doesn't mount can stop the next boot, so fstab comes second.
  await steps.inOrder(rank, change);
  await steps.together(
    () => true,
    (jobs) => changeFstab(jobs, context),
  );
  return steps.results();
}

export const mountProvider: Provider<MountSpec, ObservedMount> = {
  type: 'mount',
  version: 1,
  needsRealMachine: true,
  remakesWatches: true,
  observe,
  diff: ({ name, spec }, observed) => diffMount(name, spec, observed),
  apply,
  lock: () => `path:${fstabPath}`,
  needs: ({ name, spec }) =>
    spec.state === 'absent' ? [] : [...needsOf(name), ...(spec.device?.startsWith('/') ? [`path:${spec.device}`] : [])],
  provides: ({ name, spec }) => (spec.state === 'absent' ? [] : [`path:${name}`]),
  watches: () => [{ path: fstabPath }, { event: mountsChanged }],
  events(report, { clock }) {
    const changed = (): void => report(mountsChanged);
    const args = ['--poll', '--noheadings', '--output', 'ACTION'];
    return followOutput(clock, { program: 'findmnt', args, onLine: changed, onGap: changed });
  },
};
