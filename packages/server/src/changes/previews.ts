import { chosen } from '@trueup/language/settle/slots';
import type { Plan } from '@trueup/shared/api/changes';
import type { Change, Preview } from '@trueup/shared/protocol/report';
import { builtInTypes } from '@trueup/shared/resources/built-in';
import { fieldIn } from '@trueup/shared/resources/resource-type';
import { digestsOf } from '../catalogs/issue.ts';
import type { HostChannel, HostQuestion } from '../common/host-channel.ts';
import type { Revision } from '../store/revisions.ts';
import { type ProposalDeps, type ProposedCatalog, proposedCatalogs } from './proposed-catalogs.ts';

export type PreviewDeps = ProposalDeps & { channel: HostChannel };

type Previewed = { preview: Preview } | { failure: Plan['failures'][number]['reason']; message: string };

const readsNewValue = 'It depends on a store value that a command of this plan sets anew.';

function questionFor(namespace: string, { host, slots, manifest }: ProposedCatalog): HostQuestion {
  const candidates = slots.flatMap((slot) => {
    const index = chosen(slot)?.index;
    return index ? [{ policy: slot.policy, index }] : [];
  });
  const assigned = digestsOf(host.desired);
  const isInstalled = (digest: string): boolean =>
    assigned.includes(digest) && (host.report?.policies.some((report) => report.digest === digest) ?? false);
  return {
    type: 'preview',
    namespace,
    policies: candidates.map(({ policy, index }) => ({ policy, digest: index.digest })),
    bodies: candidates.filter(({ index }) => !isInstalled(index.digest)).map(({ index }) => index.body),
    manifest: manifest?.body,
    manifestsSince: host.desired.manifestsSince ?? host.desired.version,
  };
}

async function ask(
  channel: HostChannel,
  namespace: string,
  proposed: ProposedCatalog,
  timeoutMs: number,
): Promise<Previewed> {
  const result = await channel.ask(proposed.host, questionFor(namespace, proposed), timeoutMs);
  if ('failure' in result) return result;
  if (result.answer.type !== 'previewed') return { failure: 'refusal', message: 'It answered with no preview.' };
  const { changes, drift, failures, unmanaged } = result.answer.preview;
  const ours = <Item extends { namespace: string }>(items: Item[]): Item[] =>
    items.filter((item) => item.namespace === namespace);
  return {
    preview: {
      changes: ours(changes),
      drift: ours(drift),
      failures: ours(failures),
      unmanaged: unmanaged && ours(unmanaged),
    },
  };
}

/** The store keys that these changes would set, and that some resource reads. */
function keysSetBy(changes: Change[], { slots, storeKeys }: ProposedCatalog): string[] {
  if (storeKeys.length === 0) return [];
  const changing = new Set(changes.map(({ resource }) => resource));
  return slots.flatMap((slot) =>
    (chosen(slot)?.index.policy.resources ?? []).flatMap(({ id, type, spec }) => {
      const key = changing.has(id) && fieldIn(spec, builtInTypes.get(type)?.remembers?.keyField);
      return typeof key === 'string' && storeKeys.includes(`${slot.namespace}/${key}`) ? key : [];
    }),
  );
}

/**
 * Asks a host what the revision would change there. A command with `remember` may give its key a new value, which
 * changes the key's readers in turn. So the host is asked again as if that key were unset, which shows them as unknown.
 */
export async function previewOn(
  deps: PreviewDeps,
  revision: Revision,
  proposed: ProposedCatalog,
  timeoutMs: number,
): Promise<Previewed> {
  const { namespace } = revision;
  const { name } = proposed.host;
  const first = await ask(deps.channel, namespace, proposed, timeoutMs);
  if (!('preview' in first) || keysSetBy(first.preview.changes, proposed).length === 0) return first;
  const { changes } = first.preview;
  const values = (await deps.store.values.of(deps.vault, [name])).filter((each) => each.namespace === namespace);
  const unset = new Set<string>();
  for (;;) {
    const keys = keysSetBy(changes, proposed).filter((key) => !unset.has(key) && values.some((it) => it.key === key));
    if (keys.length === 0) return first;
    for (const key of keys) unset.add(key);
    for await (const without of proposedCatalogs(deps, { revision, withhold: true, unset }, [name])) {
      const again = await ask(deps.channel, namespace, without, timeoutMs);
      if (!('preview' in again)) return again;
      const listed = new Set(changes.map(({ resource }) => resource));
      for (const change of again.preview.changes) {
        if (change.action === 'unknown' && !listed.has(change.resource))
          changes.push({ ...change, diff: readsNewValue });
      }
    }
  }
}
