import { existsSync, mkdirSync, readFileSync, rmdirSync, statSync } from 'node:fs';
import { TrueupError } from '@trueup/shared/errors';
import type { Resource } from '@trueup/shared/protocol/catalog';
import type { MountSpec } from '@trueup/shared/resources/mount';
import { flush } from '../../host/files/flush.ts';
import { withPaths } from '../../host/files/managed-paths.ts';
import { readManagedFile } from '../../host/files/read-file.ts';
import { editFile } from '../../host/files/whole-files.ts';
import { writeFile } from '../../host/files/write-files.ts';
import { mapPaced } from '../../host/paced.ts';
import { followOutput } from '../../host/process/follow-output.ts';
import { asFailure, BatchSteps } from '../common/batch.ts';
import { needsOf } from '../common/edges.ts';
import { runTool, toolOutput } from '../common/run-tool.ts';
import { type Applied, defineProvider, Failure, noInverse, type ProviderContext, type Work } from '../provider.ts';
import { systemctl } from '../services/unit-status.ts';
import { editFstab, type FstabEntry, fstabEntries } from './fstab.ts';
import { isSameDevice, parseMountInfo } from './live-mounts.ts';
import {
  diffMount,
  entryChanges,
  isBind,
  type Layer,
  layersOf,
  mountStep,
  type ObservedMount,
  remountOptions,
  wantedEntry,
} from './mount-plan.ts';

type Job = Work<MountSpec, ObservedMount>;

const fstabPath = '/etc/fstab';
const mountsChanged = 'mounts';

const trialPoint = '/run/trueup-trial-mount';

function observe(resources: Resource<MountSpec>[], context: ProviderContext): Promise<(ObservedMount | Failure)[]> {
  const mounts = parseMountInfo(readFileSync('/proc/self/mountinfo'));
  return withPaths(context, (paths) => {
    const entries = fstabEntries(readManagedFile(paths, fstabPath)?.content ?? Buffer.alloc(0));
    const observeOne = async ({ name, spec }: Resource<MountSpec>): Promise<ObservedMount> => {
      const shadowed = entries.filter(({ target }) => target === name);
      const listed = shadowed.pop();
      const wanted = wantedEntry(name, spec, { listed });
      const covered: Layer[] = [];
      // The table comes first: touching the mount point of a dead NFS server would hang the agent.
      for (const each of mounts.get(name) ?? mounts.get(paths.follow(name).path) ?? []) {
        covered.push({ ...each, isSameDevice: await isSameDevice(wanted, listed, each, mounts, context) });
      }
      return { listed, shadowed, live: covered.pop(), covered };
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

/** Fails if the new file system doesn't mount, while the old one is still in place. */
async function tryElsewhere(wanted: FstabEntry, live: Layer | undefined, context: ProviderContext): Promise<void> {
  // Unmounting the trial of a recursive bind would spread to the mounts below its source.
  if (isBind(wanted)) {
    if (existsSync(wanted.device)) return;
    throw new TrueupError('no-source', `${wanted.device} does not exist.`);
  }
  const unmount = ['umount', '--', trialPoint];
  // A crash may have left one.
  if (existsSync(trialPoint)) await runTool(context, unmount);
  mkdirSync(trialPoint, { recursive: true, mode: 0o700 });
  const trial = (options: string): Promise<string> =>
    toolOutput(context, mountCommand({ ...wanted, options, target: trialPoint }), { outlive: true });
  // With `nofail`, mount succeeds for a device that is not there.
  const options = wanted.options.replace(/(?<=^|,)nofail(?=,|$)/g, 'defaults');
  // XFS refuses a snapshot while its original is mounted, since both have one UUID.
  await trial(options).catch((error) =>
    live?.fstype === 'xfs' ? trial(`${options},nouuid`).catch(() => Promise.reject(error)) : Promise.reject(error),
  );
  await toolOutput(context, unmount);
  rmdirSync(trialPoint);
}

async function changeLive({ resource: { name, spec }, observed }: Job, context: ProviderContext): Promise<void> {
  const step = mountStep(name, spec, observed);
  const wanted = wantedEntry(name, spec, observed);
  if (step === 'remount' && observed.live) {
    await toolOutput(context, mountCommand({ ...wanted, options: remountOptions(wanted, observed.live) }));
  }
  if (step === 'replace') await tryElsewhere(wanted, observed.live, context);
  const toUnmount = step === 'unmount' ? layersOf(observed) : step === 'replace' ? layersOf(observed).slice(0, 1) : [];
  for (const { target } of toUnmount) await toolOutput(context, ['umount', '--', target]);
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

export const mountProvider = defineProvider<MountSpec, ObservedMount>({
  kind: 'state',
  type: 'mount',
  needsRealMachine: true,
  remakesWatches: true,
  observe,
  diff({ name, spec }, observed) {
    const difference = diffMount(name, spec, observed);
    const step = mountStep(name, spec, observed);
    if (!difference || difference instanceof Failure || !step || step === 'remount') return difference;
    return { ...difference, redirects: true };
  },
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
  inverse: noInverse,
});
