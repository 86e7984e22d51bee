import type { LastRun } from '@trueup/agent/engine/local-run';
import type { SourceFile } from '@trueup/language/site/site-files';
import { codeOf, TrueupError } from '@trueup/shared/errors';
import type { Change, ResourceRef } from '@trueup/shared/protocol/report';
import { deferringSignals } from '../../command-line/stop-signal.ts';
import type { LocalSite } from '../../sites/read-site.ts';
import { systemReason } from '../../terminal/wording.ts';
import { LoopGuard, loopFailure, markedWaiting, RanCommands, unmarked, waitsIn } from './between-rounds.ts';
import {
  type Body,
  type CompiledSite,
  type Failure,
  type Inputs,
  policyFailure,
  runnablesOf,
} from './compiled-site.ts';
import type { LocalCatalog } from './decide.ts';
import type { Folders } from './folders.ts';
import type { SiteCache } from './site-cache.ts';

export interface Outcome {
  changes: Change[];
  failures: Failure[];
  /** What differs in policies with `enforce: false`. */
  drift: Change[];
  /** Of a check: what would stay on the machine, and no longer be enforced. */
  unmanaged: ResourceRef[];
  /** The machine is going down, and what follows the reboot is left to the next run. */
  rebooting?: true;
  /** The one that was run last. */
  site: CompiledSite;
}

type Store = Inputs['store'];
type Settings = Folders & { check: boolean; retry: boolean; mayReboot: boolean };

function storeOf(remembered: { key: string; value: string; sensitive?: boolean }[]): Store {
  return Object.fromEntries(remembered.map(({ key, value, sensitive }) => [key, { value, sensitive }]));
}

function refuseStateFolder(stateDir: string, error: unknown): never {
  const cause = error instanceof TrueupError ? error.cause : error;
  if (codeOf(cause) === undefined) throw error;
  const message = `The state folder ${stateDir} can't be read: ${systemReason(cause)}. Choose another with --state-dir.`;
  throw new TrueupError('state-unreadable', message);
}

type BlobReader = (digest: string) => Uint8Array | { realPath: string };

export function blobsOf(files: LocalSite, sources: SourceFile[]): BlobReader {
  const byDigest = new Map(sources.map(({ digest, path }) => [digest, files.get(path)]));
  return (digest) => {
    const file = byDigest.get(digest);
    if (!file) throw new TrueupError('blob-missing', `The site has no file with the digest ${digest}.`);
    return file.bytes ? file.bytes : { realPath: file.realPath };
  };
}

/** Most runs have nothing to settle, and then load neither the code for it nor the policies of the last run. */
async function catalogOf(site: CompiledSite, { manifest, ...last }: LastRun, lastRound: Body[]): Promise<LocalCatalog> {
  if (site.isUnblocked && !manifest) return { policies: runnablesOf(site), refused: [], keep: [] };
  // A round alters the policies that wait and the commands that have run, and that must not pass for a change of the site.
  const policies = (await last.policies()).map(
    ({ digest, policy }) =>
      lastRound.find((each) => each.policy.name === policy.name) ?? { digest, policy: unmarked(policy) },
  );
  return (await import('./decide.ts')).decide(site, { policies, manifest });
}

/**
 * Runs the catalog in rounds, doing what a server would between them: it compiles again with what commands have
 * remembered, and lets a policy go once those that it waits for have converged. A check is one round, with no waits.
 */
export async function converge(cache: SiteCache, blob: BlobReader, settings: Settings): Promise<Outcome> {
  const { lastRun, runLocally } = await import('@trueup/agent/engine/local-run');
  const converged = new Set<string>();
  const guard = new LoopGuard();
  const ran = new RanCommands();
  let { retry } = settings;
  let changes: Change[] = [];
  let lastRound: Body[] = [];
  let last = await lastRun(settings.stateDir).catch((error) => refuseStateFolder(settings.stateDir, error));
  let store = storeOf(last.remembered);
  let site = await cache.compiledWith(store);

  for (;;) {
    const { policies: admitted, refused, ...standing } = await catalogOf(site, last, lastRound);
    const waits = settings.check ? new Map<string, string>() : waitsIn(admitted, converged);
    const policies = admitted.map(({ policy }) =>
      waits.has(policy.name) ? markedWaiting(policy) : ran.restrain(policy),
    );
    const digests = new Map(admitted.map(({ policy, digest }) => [policy, digest]));
    const options = { ...settings, policies, digests, ...standing, blob, retry };
    const run = await deferringSignals((signal) => runLocally({ ...options, signal }));
    changes = changes.concat(run.changes);
    const failures = [
      ...refused,
      ...[...run.failures, ...run.pending].filter(({ policy }) => !waits.has(policy)),
      ...[...(run.rebooting ? [] : waits)].map(([policy, other]) =>
        policyFailure(policy, `It waits for "${other}", which has not converged.`),
      ),
    ];
    const outcome = {
      changes,
      failures,
      drift: run.drift,
      unmanaged: run.unmanaged ?? [],
      site,
      rebooting: run.rebooting,
    };
    if (settings.check || run.rebooting) return outcome;

    const failing = new Set([...failures, ...run.drift].map(({ policy }) => policy));
    for (const { name } of policies) if (!failing.has(name)) converged.add(name);
    const remembered = storeOf(run.remembered);
    const looping = guard.loopingKey(store, remembered);
    const next = await cache.compiledWith(remembered);
    if (next === site && waitsIn(admitted, converged).size === waits.size) return outcome;
    if (looping) return { ...outcome, failures: [...failures, await loopFailure(policies, looping)] };
    await ran.note(policies, run.changes);
    last = await lastRun(settings.stateDir);
    [site, store, retry, lastRound] = [next, remembered, false, admitted];
  }
}
