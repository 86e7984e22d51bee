import { existsSync, mkdirSync, realpathSync, rmdirSync, statSync } from 'node:fs';
import { messageOf, TrueupError } from '@trueup/shared/errors';
import type { Resource } from '@trueup/shared/protocol/catalog';
import type { MountSpec } from '@trueup/shared/resources/mount';
import { flush } from '../../host/files/flush.ts';
import { withPaths } from '../../host/files/managed-paths.ts';
import { readManagedFile } from '../../host/files/read-file.ts';
import { requireAnswerAlong } from '../../host/files/remote-mounts.ts';
import { editFile } from '../../host/files/whole-files.ts';
import { writeFile } from '../../host/files/write-files.ts';
import { readMountTable } from '../../host/mount-table.ts';
import { mapPaced } from '../../host/paced.ts';
import { describeFailure, succeeded } from '../../host/process/command.ts';
import { followOutput } from '../../host/process/follow-output.ts';
import { asFailure, BatchSteps } from '../common/batch.ts';
import { needsOf } from '../common/edges.ts';
import { runTool, toolOutput } from '../common/run-tool.ts';
import { type Applied, defineProvider, Failure, noInverse, type ProviderContext, type Work } from '../provider.ts';
import { systemctl } from '../services/unit-status.ts';
import { editFstab, type FstabEntry, fstabEntries } from './fstab.ts';
import { isSameDevice } from './live-mounts.ts';
import { mountedWith, noteMount, readMountNotes } from './mount-notes.ts';
import {
  canBeTried,
  diffMount,
  entryChanges,
  formerEntry,
  isBind,
  isServedMount,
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

async function observe(
  resources: Resource<MountSpec>[],
  context: ProviderContext,
): Promise<(ObservedMount | Failure)[]> {
  const mounts = readMountTable();
  const notes = await readMountNotes(context);
  return withPaths(context, (paths) => {
    const entries = fstabEntries(readManagedFile(paths, fstabPath)?.content ?? Buffer.alloc(0));
    const observeOne = async ({ name, spec }: Resource<MountSpec>): Promise<ObservedMount> => {
      const shadowed = entries.filter(({ target }) => target === name);
      const listed = shadowed.pop();
      const wanted = wantedEntry(name, spec, { listed });
      const covered: Layer[] = [];
      // The table comes first: the mount point of a server that is away can't be looked at.
      for (const each of mounts.get(name) ?? mounts.get(paths.follow(name).path) ?? []) {
        covered.push({ ...each, isSameDevice: await isSameDevice(wanted, listed, each, mounts, context) });
      }
      const live = covered.pop();
      return { listed, shadowed, live, covered, mountedWith: mountedWith(name, live, listed, notes) };
    };
    return mapPaced(resources, observeOne, asFailure);
  });
}

function makeMountPoint(entry: FstabEntry, context: ProviderContext): Promise<void> {
  return withPaths(context, async (paths) => {
    if (paths.follow(entry.target).stat()) return;
    if (isBind(entry)) requireAnswerAlong(entry.device);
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
    requireAnswerAlong(wanted.device);
    if (existsSync(wanted.device)) return;
    throw new TrueupError('no-source', `${wanted.device} does not exist.`);
  }
  const unmount = ['umount', '--', trialPoint];
  // A crash may have left one.
  if (existsSync(trialPoint)) await runTool(context, unmount);
  mkdirSync(trialPoint, { recursive: true, mode: 0o700 });
  const trial = (options: string): Promise<string> =>
    toolOutput(context, mountCommand({ ...wanted, options, target: trialPoint }), { outlive: true });
  // With `nofail`, mount succeeds for a device that is not there, and with `bg` for a server that is away.
  const options = wanted.options.replace(/(?<=^|,)(nofail|bg)(?=,|$)/g, 'defaults');
  // XFS refuses a snapshot while its original is mounted, since both have one UUID.
  await trial(options).catch((error) =>
    live?.fstype === 'xfs' ? trial(`${options},nouuid`).catch(() => Promise.reject(error)) : Promise.reject(error),
  );
  await toolOutput(context, unmount);
  rmdirSync(trialPoint);
}

async function mount(entry: FstabEntry, context: ProviderContext): Promise<void> {
  await makeMountPoint(entry, context);
  // A FUSE mount leaves a daemon behind, which must not end with the agent.
  await toolOutput(context, mountCommand(entry), { outlive: true });
}

async function noteMounted(entry: FstabEntry, context: ProviderContext): Promise<void> {
  const mounts = readMountTable();
  const live = (mounts.get(entry.target) ?? mounts.get(realpathSync(entry.target)))?.at(-1);
  if (live && isServedMount(entry, live)) await noteMount(context, live, entry);
}

/** Mounts in the place of one that has just been unmounted. If that fails, the old one comes back. */
async function mountInstead(wanted: FstabEntry, found: ObservedMount, context: ProviderContext): Promise<void> {
  try {
    await mount(wanted, context);
  } catch (error) {
    // The new mount outlives an agent that stops, and the old one would land on top of it.
    if (context.signal.aborted) throw error;
    const old = formerEntry(found);
    if (!old || !succeeded(await runTool(context, mountCommand(old), { outlive: true }))) {
      throw new TrueupError(
        'left-unmounted',
        `${messageOf(error)}\nWhat was at ${wanted.target} is no longer mounted.`,
      );
    }
    await noteMounted(old, context);
    throw error;
  }
  await noteMounted(wanted, context);
}

async function remount(wanted: FstabEntry, live: Layer, found: ObservedMount, context: ProviderContext): Promise<void> {
  const command = mountCommand({ ...wanted, options: remountOptions(wanted, live, found.listed) });
  const served = isServedMount(wanted, live);
  // FUSE's helper would start a second daemon.
  await toolOutput(context, served ? [...command, '--internal-only'] : command).catch((error: unknown) => {
    const advice = `If only a new mount takes these options, unmount ${live.target}. The agent then mounts it with them.`;
    throw served ? error : new TrueupError('remount-refused', `${messageOf(error)}\n${advice}`);
  });
}

/** A mount that is busy stays. Its new entry has mounted elsewhere by then, so it is safe in fstab. */
async function renew(
  wanted: FstabEntry,
  live: Layer,
  found: ObservedMount,
  context: ProviderContext,
): Promise<'busy' | undefined> {
  if (canBeTried(live)) await tryElsewhere(wanted, live, context);
  const result = await runTool(context, ['umount', '--', live.target]);
  if (succeeded(result)) return void (await mountInstead(wanted, found, context));
  if (!canBeTried(live) || !/\bis busy\b/.test(result.stderr)) {
    throw new TrueupError('tool-failed', describeFailure('umount', result));
  }
  await noteMount(context, live, found.mountedWith ?? found.listed ?? { fstype: live.fstype, options: live.shown });
  return 'busy';
}

const stillBusy = ({ resource }: Job): Failure =>
  new Failure(
    `${resource.name} is busy, so it still has its old options. fstab has the new ones. They take effect at the ` +
      `next boot, or at a retry when nothing uses it. "fuser -vm" lists what does.`,
  );

async function changeLive(
  { resource: { name, spec }, observed }: Job,
  context: ProviderContext,
): Promise<'busy' | undefined> {
  const step = mountStep(name, spec, observed);
  const wanted = wantedEntry(name, spec, observed);
  const { live } = observed;
  if (step === 'mount') {
    await mount(wanted, context);
    await noteMounted(wanted, context);
  }
  if (!step || !live) return undefined;
  // Both would wait for the server, and keep every other mount waiting.
  if (step === 'remount' || step === 'renew') requireAnswerAlong(live.target);
  if (step === 'renew') return renew(wanted, live, observed, context);
  if (step === 'remount') await remount(wanted, live, observed, context);
  if (step === 'replace') {
    await tryElsewhere(wanted, live, context);
    await toolOutput(context, ['umount', '--', live.target]);
    await mountInstead(wanted, observed, context);
  }
  if (step === 'unmount') {
    for (const { target } of layersOf(observed)) await toolOutput(context, ['umount', '--', target]);
  }
  return undefined;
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
  const busy = new Map<Job, Failure>();
  const change = async (job: Job): Promise<void> => {
    if ((await changeLive(job, context)) === 'busy') busy.set(job, stillBusy(job));
  };
  // An entry that doesn't mount can stop the next boot, so fstab comes second.
  await steps.inOrder(rank, change);
  await steps.together(
    () => true,
    (jobs) => changeFstab(jobs, context),
  );
  steps.fail(busy);
  return steps.results();
}

export const mountProvider = defineProvider<MountSpec, ObservedMount>({
  kind: 'state',
  type: 'mount',
  tools: [
    { programs: ['mount'], packages: 'mount or util-linux' },
    { programs: ['findmnt'], packages: 'util-linux' },
    { programs: ['blkid'], packages: 'util-linux', onlyFor: 'a mount by UUID or label' },
  ],
  needsRealMachine: true,
  remakesWatches: true,
  observe,
  diff({ name, spec }, observed) {
    const difference = diffMount(name, spec, observed);
    const step = mountStep(name, spec, observed);
    if (!difference || difference instanceof Failure || !step || step === 'remount' || step === 'renew')
      return difference;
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
