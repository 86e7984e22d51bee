// The engine for `trueup local`: one run with no server, which issues its own catalog and keeps its own journal.
import { systemClock } from '@trueup/shared/clock';
import { randomId, sha256 } from '@trueup/shared/digest';
import { TrueupError } from '@trueup/shared/errors';
import { type Log, silentLog } from '@trueup/shared/log';
import type { Catalog, RenderedPolicy } from '@trueup/shared/protocol/catalog';
import { policyKey } from '@trueup/shared/protocol/keys';
import type { Change, Operation, ResourceRef } from '@trueup/shared/protocol/report';
import { specChanges, versionsAfter } from '@trueup/shared/protocol/versions';
import { requireLinux } from '../host/platform.ts';
import type { BlobStore } from '../journal/blob-store.ts';
import { folderDisk, readOnly } from '../journal/disk.ts';
import { Journal } from '../journal/journal.ts';
import { PolicyBodies } from '../journal/policy-bodies.ts';
import { claimStateFolder, journalFolder } from '../journal/state-folder.ts';
import { runningUninstalled } from '../providers/custom/uninstalled.ts';
import { Enforcement } from './enforcement.ts';
import type { FetchedPolicy } from './enforcer.ts';
import type { Plan } from './plan/plan.ts';
import type { MakeCustomProvider } from './plan/provider-registry.ts';
import { makeRoot, onRealMachine } from './real-machine.ts';

export interface LocalRunOptions {
  policies: RenderedPolicy[];
  /** The sha256 of a policy's JSON, where the caller knows it. An unchanged policy is then never written out. */
  digests?: ReadonlyMap<RenderedPolicy, string>;
  /** Names of policies that stay as the journal has them, such as those that can't be compiled now. */
  keep?: string[];
  /** What the policies that can't run would declare. */
  manifest?: RenderedPolicy;
  /** Only what the manifest lists is reverted, whatever the `revert` of the resources that the journal has. */
  listsReverts?: boolean;
  /** The content of one of the policies' blobs. */
  blob(digest: string): Uint8Array | { realPath: string };
  root: string;
  stateDir: string;
  /** Only say what would change. Nothing is written, not even the state folder. */
  check: boolean;
  /** Run the run-once commands again that were interrupted. */
  retry?: boolean;
  /** Reboot the machine at the end of the run, if a resource calls for that. */
  mayReboot?: boolean;
  log?: Log;
  /** Ends the run early. What was under way is taken up by the next run. */
  signal?: AbortSignal;
}

export type Remembered = NonNullable<Operation['remember']>;

export interface RunResult {
  changes: Change[];
  failures: { policy: string; resource: string; message: string }[];
  /** Every value that commands have remembered in this state folder. */
  remembered: Remembered[];
  /** Resources that wait for a store key, or for another that does. */
  pending: { policy: string; resource: string; message: string }[];
  /** What differs in policies with `enforce: false`. */
  drift: Change[];
  /** Of a check: what would stay on the machine, and no longer be enforced. */
  unmanaged?: ResourceRef[];
  /** The machine is going down. The next run takes up what is left. */
  rebooting?: true;
}

const rememberedIn = (journal: Journal): Remembered[] =>
  [...journal.table('remembered').rows].map(([key, value]) => ({ key, ...value }));

type StoredPolicy = Omit<FetchedPolicy, 'body'>;

export interface LastRun {
  remembered: Remembered[];
  /** Most runs have none. */
  manifest?: StoredPolicy;
  /** Those that changed least recently come first. */
  policies(): Promise<StoredPolicy[]>;
}

/** What the last run left in the state folder. Nothing is written. */
export async function lastRun(stateDir: string): Promise<LastRun> {
  const disk = readOnly(folderDisk(journalFolder(stateDir)));
  const journal = await Journal.open(disk, systemClock);
  await journal.close();
  const bodies = new PolicyBodies(disk);
  const read = async (entries: { digest: string }[] = []): Promise<StoredPolicy[]> => {
    for (const { digest } of entries) await bodies.load(digest);
    return entries.flatMap(({ digest }) => {
      const policy = bodies.get(digest);
      return policy ? { digest, policy } : [];
    });
  };
  const catalog = journal.table('catalogs').get('held');
  const [manifest] = await read(catalog?.manifests);
  const oldestFirst = catalog?.policies.toSorted((a, b) => a.revision - b.revision);
  return { remembered: rememberedIn(journal), manifest, policies: () => read(oldestFirst) };
}

function asFetched(policy: RenderedPolicy, digests: LocalRunOptions['digests']): FetchedPolicy {
  let body: string | undefined;
  const bodyOf = (): string => (body ??= JSON.stringify(policy));
  return {
    policy,
    digest: digests?.get(policy) ?? sha256(bodyOf()),
    get body(): string {
      return bodyOf();
    },
  };
}

/** Undefined if the current catalog will do. */
function nextCatalog(
  { current, bodies }: Enforcement['catalogs'],
  fetched: FetchedPolicy[],
  options: LocalRunOptions,
): Catalog | undefined {
  const version = (current?.version ?? 0) + 1;
  const before = new Map(current?.policies.map((entry) => [policyKey(entry), entry]));
  const manifests = fetched.flatMap(({ digest, policy: { namespace, manifest } }) =>
    manifest ? { namespace, digest } : [],
  );
  const given = fetched
    .filter(({ policy }) => !policy.manifest)
    .map(({ digest, policy: body }) => {
      const { namespace, name: policy } = body;
      const entry = before.get(policyKey({ namespace, policy }));
      if (entry?.digest === digest) return entry;
      const earlier = entry && bodies.get(entry.digest);
      const versions = versionsAfter(entry, earlier && specChanges(earlier, body), version);
      return { namespace, policy, revision: version, digest, ...versions };
    });
  const names = new Set(given.map(({ policy }) => policy));
  const kept = (current?.policies ?? []).filter(({ policy }) => options.keep?.includes(policy) && !names.has(policy));
  const policies = [...given, ...kept];
  const isSame =
    policies.length === current?.policies.length && policies.every((entry, at) => entry === current.policies[at]);
  if (isSame && manifests[0]?.digest === current.manifests?.[0]?.digest && !options.retry) return undefined;
  const retryAt = options.retry ? version : (current?.retryAt ?? 0);
  const manifestsSince = options.listsReverts ? 0 : undefined;
  return { version, id: randomId(), policies, manifests, manifestsSince, holds: [], retryAt, rollbacks: [] };
}

async function importBlobs(blobs: BlobStore, options: LocalRunOptions): Promise<void> {
  for (const { digest } of blobs.missing(options.policies.flatMap((policy) => policy.blobs))) {
    const kept = await blobs.keep(options.blob(digest));
    if (kept.digest !== digest) throw new TrueupError('blob-corrupt', 'A file of the site changed while it was read.');
  }
  await blobs.flush();
}

/** Without a server, the result of the run and the journal's `remembered` take the operations. */
function collect(result: RunResult, journal: Journal, operation: Operation): void {
  const { namespace, policy, resource, action, outcome, diff = '', remember } = operation;
  if (outcome === 'succeeded') result.changes.push({ namespace, policy, resource, action, diff });
  if (remember) journal.table('remembered').set(remember.key, { value: remember.value, sensitive: remember.sensitive });
}

function addTroubles(result: RunResult, { lanes, order }: Plan): void {
  const reboots = new Set(result.rebooting && order.flatMap(({ id, reboot }) => (reboot ? id : [])));
  for (const { namespace, policy, troubled } of lanes) {
    for (const { id: resource, trouble } of [...troubled].sort((a, b) => a.rank - b.rank)) {
      const { status, obstacle, action = 'unknown', diff = '', message = 'It failed.' } = trouble ?? {};
      if (obstacle?.status === 'pending' && reboots.has(obstacle.id)) continue;
      if (status === 'drifted') result.drift.push({ namespace, policy, resource, action, diff });
      else result[obstacle?.status === 'pending' ? 'pending' : 'failures'].push({ policy, resource, message });
    }
  }
}

async function apply(enforcement: Enforcement, fetched: FetchedPolicy[], options: LocalRunOptions): Promise<void> {
  const { current, incomplete } = enforcement.catalogs;
  const catalog = nextCatalog(
    enforcement.catalogs,
    fetched,
    incomplete ? { ...options, retry: false, keep: [] } : options,
  );
  const wanted = catalog ?? (incomplete ? current : undefined);
  if (wanted) await enforcement.take(wanted, fetched);
  const interrupt = (): void => {
    enforcement.shutdown.stop();
    void enforcement.scheduler.stop();
  };
  options.signal?.throwIfAborted();
  options.signal?.addEventListener('abort', interrupt);
  enforcement.allowOnce();
  enforcement.start();
  await enforcement.settled();
  if (!options.signal?.aborted) await enforcement.reboots.reboot();
  // A reboot that the system refused leaves its step to be looked at again.
  await enforcement.settled();
  options.signal?.removeEventListener('abort', interrupt);
  options.signal?.throwIfAborted();
}

async function check(
  enforcement: Enforcement,
  fetched: FetchedPolicy[],
  options: LocalRunOptions,
): Promise<Partial<RunResult>> {
  const { keep, manifest, listsReverts, signal = new AbortController().signal } = options;
  const names = new Set(options.policies.map(({ name }) => name));
  const { changes, failures, unmanaged } = await enforcement.preview(
    {
      replaces: ({ policy }) => names.has(policy) || !keep?.includes(policy),
      policies: fetched.filter(({ policy }) => !policy.manifest),
      namespace: 'default',
      manifest,
      manifestsSince: listsReverts ? 0 : undefined,
    },
    { gate: false, chars: Number.POSITIVE_INFINITY, signal },
  );
  return {
    changes,
    unmanaged,
    failures: failures.map(({ policy, resource, message }) => ({ policy, resource, message })),
  };
}

async function run(options: LocalRunOptions): Promise<RunResult> {
  const real = onRealMachine({ ...options, log: options.log ?? silentLog });
  const disk = options.check ? readOnly(real.disk) : real.disk;
  const journal = await Journal.open(disk, real.clock);
  const result: RunResult = { changes: [], failures: [], remembered: [], pending: [], drift: [] };
  const onOperation = (operation: Operation): void => collect(result, journal, operation);
  const customProvider: MakeCustomProvider = (definition, namespace) => {
    const provider = real.customProvider(definition, namespace);
    return options.check ? runningUninstalled(provider, { definition, namespace }, options.blob) : provider;
  };
  const hooks = { retries: false, announces: false, onOperation };
  const enforcement = new Enforcement(journal, { ...real, disk, customProvider }, hooks);
  try {
    if (journal.table('numbers').get('epoch')) {
      const message = `${options.stateDir} is the state folder of an agent. Choose another with --state-dir.`;
      throw new TrueupError('state-in-use', message);
    }
    if (journal.damaged) real.log.warn({}, 'The journal was damaged. The run goes on with the part that can be read.');
    const fetched = options.policies.concat(options.manifest ?? []).map((policy) => asFetched(policy, options.digests));
    await enforcement.load(fetched);
    if (options.check) Object.assign(result, await check(enforcement, fetched, options));
    else {
      await importBlobs(real.machine.blobs, options);
      await apply(enforcement, fetched, options);
      if (enforcement.shutdown.current) result.rebooting = true;
      addTroubles(result, enforcement.plan);
    }
  } finally {
    await enforcement.stop();
  }
  if (journal.failure) throw journal.failure;
  return { ...result, remembered: rememberedIn(journal) };
}

/** Brings this machine to these policies once, with no server. The journal carries over from run to run. */
export async function runLocally(options: LocalRunOptions): Promise<RunResult> {
  requireLinux();
  if (options.check) return run(options);
  const release = claimStateFolder(options.stateDir);
  try {
    makeRoot(options.root);
    return await run(options);
  } finally {
    release();
  }
}
