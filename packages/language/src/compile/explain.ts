import { TrueupError } from '@trueup/shared/errors';
import { describeTarget } from '../inventory/targets.ts';
import type { Policy } from '../site/site.ts';
import { printable } from '../site/wording.ts';
import type { CompiledPolicy, CompileRequest, Explanation } from './compiler.ts';
import type { Member } from './fleet.ts';
import type { LoadedSite } from './loaded-site.ts';

function whyNotTargeted({ target }: Policy, member: Member, { inventory }: LoadedSite): string {
  const missed = `Its target is ${describeTarget(target)}`;
  if (inventory.matches({ ...target, except: [] }, member)) return `${missed}, which excepts this host.`;
  return `${missed}, which doesn't match this host.`;
}

function reasonFor({ target, when }: Policy, compiled: CompiledPolicy): string {
  const matches = `Its target, ${describeTarget(target)}, matches`;
  if (compiled.outcome === 'error') return `${matches}, but it doesn't compile: ${compiled.message}`;
  if (compiled.outcome === 'rendered') return [`${matches}.`, ...compiled.unmet].join(' ');
  return `${matches}, but its "when" is false: ${when.map(({ source }) => printable(source)).join(' and ')}.`;
}

/** Where a host's data, policies and resources come from. */
export function explain(loaded: LoadedSite, request: CompileRequest): Explanation {
  const member = loaded.memberNamed(request.host);
  if (!member) throw new TrueupError('unknown-host', `The namespace ${loaded.namespace} has no host ${request.host}.`);
  const compiled = new Map(loaded.compile(request).map((each) => [each.policy, each]));
  const policies = [...loaded.site.policies.values()].filter(({ name }) => request.only?.includes(name) ?? true);
  const draftOf = loaded.drafter(request);
  return {
    groups: member.groups,
    values: loaded.inventory.origins(member),
    policies: policies.map((policy) => {
      const result = compiled.get(policy.name);
      const reason = result ? reasonFor(policy, result) : whyNotTargeted(policy, member, loaded);
      return {
        name: policy.name,
        place: policy.place,
        applies: result !== undefined && result.outcome !== 'absent',
        reason,
      };
    }),
    resources: policies.flatMap((policy) => {
      const draft = draftOf(policy);
      const pieces = draft && 'pieces' in draft ? draft.pieces : [];
      return pieces.map(({ id, place }) => ({ id, policy: policy.name, place }));
    }),
  };
}
