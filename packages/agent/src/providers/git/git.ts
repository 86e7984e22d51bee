import { TrueupError } from '@trueup/shared/errors';
import { displayUrl } from '@trueup/shared/outbound/login';
import type { Resource } from '@trueup/shared/protocol/catalog';
import type { GitSpec } from '@trueup/shared/resources/git';
import { lookUpAccounts, type User } from '../../host/accounts/accounts.ts';
import { setAttributesAt } from '../../host/files/attributes.ts';
import { flush, flushFileSystems } from '../../host/files/flush.ts';
import { labelNewEntries } from '../../host/files/labels.ts';
import { type ManagedPaths, type Place, withPaths } from '../../host/files/managed-paths.ts';
import { entriesOf, entryAt, removeIfEmpty, removeInSteps } from '../../host/files/remove-tree.ts';
import { mapPaced, runPaced } from '../../host/paced.ts';
import { failureTo } from '../common/batch.ts';
import { changeLine, pathDifference, realPathLine } from '../common/diff-lines.ts';
import { allBelow, isExpected, needsOf, pathFootprint, providedBy } from '../common/edges.ts';
import { setpriv } from '../common/tools.ts';
import { namesIn, statFolder } from '../files/directory.ts';
import { missingAccount } from '../files/ownership.ts';
import { listedPath } from '../files/purge.ts';
import {
  type Applied,
  type Difference,
  defineProvider,
  Failure,
  type Provider,
  type ProviderContext,
  sideEffects,
  type Work,
} from '../provider.ts';
import { BranchTips } from './branch-tips.ts';
import { Checkout, type Status, type Target } from './checkout.ts';
import { entriesToLabel, labelWritten } from './checkout-labels.ts';

type Spec = GitSpec & {
  /** Only in an inverse: the folder was there before the checkout, so it is emptied and stays. */
  keepFolder?: boolean;
};

interface ObservedGit {
  /** Set where a link leads elsewhere. */
  resolved?: string;
  hasFolder?: boolean;
  user?: User;
  /** Absent if the folder is missing or empty. */
  checkout?: Status & { origin: string };
  /** Where the ref stands. Absent if that is not known without a fetch. */
  target?: Target;
  mustFetch?: boolean;
  hasOwnWork?: boolean;
  /** The paths that go. Absent if that is not known without a fetch. */
  toRemove?: string[];
  droppedCommits?: string[];
}

function isCheckout(place: Place): boolean {
  if (!statFolder(place)) return false;
  if (place.paths.locate(`${place.path}/.git`).stat()?.isDirectory()) return true;
  if (namesIn(place).length === 0) return false;
  throw new TrueupError('not-a-checkout', `${place.path} holds files, but is not a git checkout. It was left alone.`);
}

function placeOf(paths: ManagedPaths, { name, spec }: Resource<Spec>): Place {
  return spec.state === 'absent' && !spec.keepFolder ? paths.locate(name) : paths.follow(name);
}

async function inspect(
  git: Checkout,
  { name, spec }: Resource<GitSpec>,
  tips: BranchTips,
  context: ProviderContext,
): Promise<ObservedGit> {
  const status = await git.status();
  const changed = status.changed.filter((file) => !context.manages(`${name}/${file}`));
  const checkout = { ...status, changed, origin: await git.origin() };
  if (spec.state === 'absent') {
    const toRemove = [...entriesOf(entryAt(git.place))].map(listedPath).sort();
    return { checkout, toRemove, hasOwnWork: !spec.force && (await git.hasOwnWork()) };
  }
  // So a preview contacts no server but the one that the checkout already has.
  const known = checkout.origin === spec.repository ? await git.resolve(spec.ref) : undefined;
  if (!known) return { checkout, mustFetch: true };
  const tip = (known.branch === undefined ? undefined : await tips.of(git, known.branch, context)) ?? known.commit;
  if (tip === '') throw new TrueupError('no-ref', `The repository no longer has the branch "${known.branch}".`);
  const observed = { checkout, target: { ...known, commit: tip }, mustFetch: tip !== known.commit };
  if (status.commit === undefined || (status.commit === tip && status.branch === known.branch)) return observed;
  const dropped = observed.mustFetch ? undefined : await git.filesDropped(status.commit, tip);
  const toRemove = dropped?.map((file) => `${git.place.path}/${file}`);
  return { ...observed, toRemove, droppedCommits: await git.commitsDropped(status, known) };
}

function diff(
  { name, spec }: Resource<GitSpec>,
  { resolved, checkout, target, mustFetch, hasOwnWork, toRemove = [], droppedCommits = [] }: ObservedGit,
): Difference | Failure | undefined {
  const { repository = '', ref = 'the default branch' } = spec;
  const [where, removals] = [realPathLine(resolved), toRemove.map((path) => `remove ${path}`)];
  if (spec.state === 'absent') {
    if (!checkout) return undefined;
    const lines = [...where, `remove the checkout of ${displayUrl(checkout.origin)}`, ...removals];
    if (!hasOwnWork) return pathDifference('delete', lines, toRemove);
    return new Failure(`${name} has changes, commits or files that exist only there. Set "force: true" to remove it.`);
  }
  if (!checkout) return pathDifference('create', [...where, `check out ${ref} of ${displayUrl(repository)}`]);
  const lines = checkout.changed.map((file) => `changed: ${file}`);
  if (target && target.branch !== checkout.branch) {
    lines.unshift(changeLine('branch', checkout.branch ?? 'none', target.branch ?? 'none'));
  }
  if (!target || target.commit !== checkout.commit) {
    lines.unshift(changeLine('commit', checkout.commit?.slice(0, 12), target?.commit.slice(0, 12) ?? ref));
  }
  if (checkout.origin !== repository)
    lines.unshift(changeLine('repository', displayUrl(checkout.origin), displayUrl(repository)));
  if (lines.length === 0) return undefined;
  const commits = droppedCommits.map((commit) => `local commit ${commit}`);
  if (mustFetch) lines.push('remove the tracked files that the new commit lacks, which only a fetch can tell');
  if (checkout.origin !== repository) lines.push('remove the tags that the new repository lacks');
  const leftBehind = commits.map((commit) => `leave ${commit} to the reflog`);
  return pathDifference('update', [...where, ...lines, ...removals, ...leftBehind], [...toRemove, ...commits]);
}

async function targetOf(git: Checkout, { repository = '', ref }: GitSpec): Promise<Target> {
  const target = await git.resolve(ref);
  if (target) return target;
  const missing = ref === undefined ? 'default branch' : `branch, tag or commit "${ref}"`;
  throw new TrueupError('no-ref', `${displayUrl(repository)} has no ${missing}.`);
}

/** Checks nothing out yet. If it fails, nothing of it is left. */
async function clone(git: Checkout, spec: GitSpec, user: User | undefined): Promise<Target> {
  const { place } = git;
  const existed = statFolder(place) !== undefined;
  if (isCheckout(place)) throw new TrueupError('changed-meanwhile', `Something else made ${place.path} meanwhile.`);
  place.paths.makeFolders(place.path);
  if (user) setAttributesAt(place, { uid: user.uid, gid: user.gid });
  // What git makes in it inherits its SELinux label.
  await labelNewEntries(place.paths);
  let cloned = false;
  try {
    await git.clone(spec.repository ?? '');
    cloned = true;
    await git.setOrigin(spec.repository ?? '');
    if (!(await git.resolve(spec.ref))) await git.fetch(spec.ref);
    return await targetOf(git, spec);
  } catch (error) {
    if (cloned) await runPaced(removeInSteps(place.paths.locate(`${place.path}/.git`)));
    if (!existed) removeIfEmpty(place);
    throw error;
  }
}

async function fetch(git: Checkout, spec: GitSpec, origin: string): Promise<Target> {
  const moves = origin !== spec.repository;
  if (moves) await git.setOrigin(spec.repository ?? '');
  try {
    await git.fetch(spec.ref, { pruneTags: moves });
  } catch (error) {
    // With the new address in place, what the old one gave would pass for its content.
    if (moves && origin) await git.setOrigin(origin);
    throw error;
  }
  return targetOf(git, spec);
}

async function prepare(git: Checkout, spec: GitSpec, { checkout, user, mustFetch }: ObservedGit): Promise<Target> {
  if (!checkout) return clone(git, spec, user);
  return mustFetch ? fetch(git, spec, checkout.origin) : targetOf(git, spec);
}

async function applyOne(
  paths: ManagedPaths,
  { resource, observed }: Work<Spec, ObservedGit>,
  tips: BranchTips,
): Promise<Applied> {
  const { spec } = resource;
  const place = placeOf(paths, resource);
  if (spec.state === 'absent') {
    const entries = spec.keepFolder ? [...entriesOf(entryAt(place))].map(({ path }) => paths.locate(path)) : [place];
    for (const entry of entries) await runPaced(removeInSteps(entry));
    await flush(paths);
    return {};
  }
  const git = new Checkout(place, spec.user);
  const target = await prepare(git, spec, observed);
  const written = await entriesToLabel(git, target);
  const stashed = await git.stashChanges();
  await git.moveTo(target);
  await labelWritten(paths, written);
  if (target.branch !== undefined && observed.mustFetch !== false) tips.forget(git, target.branch);
  await flushFileSystems(paths.host, [paths.openFolder(place.path).fd]);
  return stashed ? { message: 'Local changes were moved to git stash.' } : {};
}

export function createGitProvider(): Provider {
  const tips = new BranchTips();
  return defineProvider<Spec, ObservedGit>({
    kind: 'state',
    type: 'git',
    tools: [{ programs: ['git'], packages: 'git' }, setpriv],
    ...pathFootprint,
    recheckMs: 5 * 60_000,
    async observe(resources, context) {
      const accounts = await lookUpAccounts(context, { users: resources.map(({ spec }) => spec.user) });
      const observeOne = (resource: Resource<GitSpec>): Promise<ObservedGit> =>
        withPaths(context, async (paths) => {
          const { user: wanted, state } = resource.spec;
          const user = wanted === undefined ? undefined : accounts.user(wanted);
          const place = placeOf(paths, resource);
          if (wanted !== undefined && !user && state !== 'absent' && !isExpected(context, `user:${wanted}`)) {
            throw missingAccount('user', wanted);
          }
          return {
            user,
            resolved: place.path === resource.name ? undefined : place.path,
            hasFolder: place.stat() !== undefined,
            ...(isCheckout(place) && (await inspect(new Checkout(place, wanted), resource, tips, context))),
          };
        });
      return mapPaced(resources, observeOne, (error, { name }) => failureTo(`read ${name}`, error));
    },
    diff,
    apply: (work, context) =>
      mapPaced(
        work,
        (item) => withPaths(context, (paths) => applyOne(paths, item, tips)),
        (error, { resource }) => failureTo(`change ${resource.name}`, error),
      ),
    async inverse({ spec: { user } }, { checkout, hasFolder }) {
      const owned = user === undefined ? {} : { user };
      if (!checkout) return { ...owned, state: 'absent', ...(hasFolder && { keepFolder: true }) };
      return checkout.commit && checkout.origin
        ? { ...owned, repository: checkout.origin, ref: checkout.commit }
        : undefined;
    },
    needs: ({ name, spec }) => (spec.state === 'absent' ? [] : needsOf(name, { owner: spec.user })),
    provides: ({ name, spec }) => [
      ...providedBy(name, spec.state),
      ...(spec.state === 'absent' ? [] : [`path:${allBelow(name)}`, sideEffects]),
    ],
    watches: ({ name, spec }) => [spec.state === 'absent' ? { path: name } : { path: name, depth: 'tree' }],
  });
}
