// What differs between a host's policies under its old name and under its new one. Nothing here reads or writes.

import type { Renaming } from '@trueup/shared/api/host-lifecycle';
import { canonicalJson } from '@trueup/shared/json';
import type { Resource } from '@trueup/shared/protocol/catalog';
import { declarationKey } from '@trueup/shared/protocol/keys';
import { builtInTypes } from '@trueup/shared/resources/built-in';
import { traitsOf } from '@trueup/shared/resources/traits';

/** By policy: its resources, or why it doesn't compile. */
export type Rendered = Map<string, Resource[] | { error: string }>;

export interface Placed {
  policy: string;
  resource: Resource;
}

/** A run-once command that the new name would make look like another one. */
export interface RewordedCommand {
  before: Placed & { text: string };
  after: Placed & { text: string };
}

const resourcesIn = (rendered: Rendered): Placed[] =>
  [...rendered].flatMap(([policy, resources]) =>
    'error' in resources ? [] : resources.map((resource) => ({ policy, resource })),
  );

export function policyChanges(before: Rendered, after: Rendered): Omit<Renaming['policies'][number], 'namespace'>[] {
  return [...new Set([...before.keys(), ...after.keys()])].sort().flatMap((policy) => {
    const [was, now] = [before.get(policy), after.get(policy)];
    if (!now) return { policy, change: 'lost' };
    if ('error' in now) return was && 'error' in was ? [] : { policy, change: 'fails', message: now.error };
    if (!was) return { policy, change: 'gained' };
    return JSON.stringify(was) === JSON.stringify(now) ? [] : { policy, change: 'changed' };
  });
}

export function resourceChanges(
  before: Rendered,
  after: Rendered,
): (Placed & { change: 'added' | 'changed' | 'unmanaged' | 'purged' })[] {
  // A policy that doesn't compile keeps what it has.
  const kept = resourcesIn(before).filter(({ policy }) => 'error' in (after.get(policy) ?? []));
  const byKey = (all: Placed[]) => new Map(all.map((each) => [declarationKey(each.resource), each]));
  const [was, now] = [byKey(resourcesIn(before)), byKey([...kept, ...resourcesIn(after)])];
  const purging = [...now.values()].flatMap(({ resource: { type, name, spec } }) =>
    traitsOf(type).purges(spec) ? name : [],
  );
  const arriving = [...now].flatMap(([key, each]) => {
    const earlier = was.get(key)?.resource;
    if (earlier && canonicalJson(earlier.spec) === canonicalJson(each.resource.spec)) return [];
    return { ...each, change: earlier ? ('changed' as const) : ('added' as const) };
  });
  const leaving = [...was].flatMap(([key, each]) => {
    const isPurged = purging.some((folder) => each.resource.name.startsWith(`${folder}/`));
    return now.has(key) ? [] : { ...each, change: isPurged ? ('purged' as const) : ('unmanaged' as const) };
  });
  return [...arriving, ...leaving];
}

function commandsIn(rendered: Rendered): Map<string, Placed & { text: string }> {
  return new Map(
    resourcesIn(rendered).flatMap((each) => {
      const { id, type, spec, pending } = each.resource;
      const text = pending ? undefined : builtInTypes.get(type)?.onceText?.(spec);
      return text === undefined ? [] : [[id, { ...each, text }] as const];
    }),
  );
}

/** A command is the same one if it keeps its id, or if its id differs only by the host's name. */
export function rewordedCommands(before: Rendered, after: Rendered, from: string, to: string): RewordedCommand[] {
  const [was, now] = [commandsIn(before), commandsIn(after)];
  return [...was].flatMap(([id, earlier]) => {
    const renamedId = `${earlier.resource.type}:${earlier.resource.name.replaceAll(from, to)}`;
    const later = now.get(id) ?? (was.has(renamedId) ? undefined : now.get(renamedId));
    return later && (later.resource.id !== id || later.text !== earlier.text) ? { before: earlier, after: later } : [];
  });
}
