// Which policies a round's failure belongs to, and which hosts' changes caused it.
import type { Cause } from '@trueup/language/compile/compiler';
import { printable } from '@trueup/language/site/wording';
import { codeOf } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { type Host, placementOf } from '../model/host.ts';
import type { Participant } from '../model/rollout.ts';
import { policiesTaken, stagingAt, viewOf } from '../model/staging.ts';
import type { CompilePass } from '../reconcile/compile-pass.ts';
import { failingAmong } from './inputs-course.ts';
import type { InputsDeps, Standing } from './standing.ts';
import type { StagingNamespace } from './view-edit.ts';

export interface Blame {
  policy: string;
  reader: string;
  /** The hosts on which it failed. */
  failed: Participant[];
  causes: Cause[];
}

async function causesOn(
  pass: CompilePass,
  { name, staging }: StagingNamespace,
  host: Host,
  policy: string,
): Promise<Cause[]> {
  const { sites } = pass.deps;
  const placement = placementOf(host, name);
  const number = placement?.assignments.find((each) => each.policy === policy)?.revision ?? placement?.target;
  if (!number) return [];
  const revision = await pass.revision(name, number);
  const viewIf = (tries: boolean) => viewOf(name, stagingAt(staging, number), policy, { tries: () => tries });
  const [good, bad] = [viewIf(false), viewIf(true)];
  try {
    return await sites.with(revision, async (site) => {
      const [request] = await pass.requests(revision, site, [{ host }]);
      return request ? sites.compiler.causes({ ...request, policy, good, bad }) : [];
    });
  } catch (error) {
    if (codeOf(error) === 'unreadable-revision') return [];
    throw error;
  }
}

/** A failure is that of the changed policies that fail. If none does, as when the host went silent, it is that of all. */
export async function findBlame(
  deps: InputsDeps,
  pass: CompilePass,
  { namespace, round, participants }: Standing,
): Promise<Blame[]> {
  const blames = new Map<string, Blame>();
  const failed = round?.state === 'failed' ? participants.filter(({ status }) => status === 'failed') : [];
  const hosts = await deps.store.hosts.byName(failed.map(({ name }) => name));
  for (const participant of failed) {
    const host = hosts.get(participant.name);
    if (!host) continue;
    const taken = policiesTaken(participant);
    const failing = failingAmong(host, namespace.name, taken);
    for (const policy of failing.length > 0 ? failing : taken) {
      const blame = blames.get(policy) ?? {
        policy,
        reader: host.name,
        failed: [],
        causes: await causesOn(pass, namespace, host, policy),
      };
      blames.set(policy, blame);
      blame.failed.push(participant);
    }
  }
  if (round?.state === 'failed') return [...blames.values()];
  for (const { name, changes } of participants) {
    for (const { policy } of changes)
      if (!blames.has(policy)) blames.set(policy, { policy, reader: name, failed: [], causes: [] });
  }
  return [...blames.values()];
}

function firstOf(items: string[], what: string): string[] {
  const more = items.length - limits.namedCauses;
  return more > 0 ? [...items.slice(0, limits.namedCauses), `and ${more} more${what}`] : items;
}

/** It names labels and facts, and never their values. */
export function describeCauses(causes: Cause[]): string {
  const told = causes.map(({ host, change, paths }) => {
    const where = paths.length > 0 ? ` (${firstOf(paths.map(printable), '').join(', ')})` : '';
    return `${host} ${change}${where}`;
  });
  if (told.length === 0) return '';
  return ` ${told.length === 1 ? 'The cause' : 'The cause is among these'}: ${firstOf(told, ' hosts').join(', ')}.`;
}
