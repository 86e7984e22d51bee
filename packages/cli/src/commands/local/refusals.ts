import { type Candidate, type Failure, policyFailure } from './local-catalog.ts';

/** A policy can't run without those that it waits for, nor without those that an edge links it to, either way. */
export function spreadRefusals(
  candidates: Candidate[],
  first: Failure[],
): { policies: Candidate[]; refused: Failure[] } {
  const byName = new Map(candidates.map((candidate) => [candidate.rendered.name, candidate]));
  const refused = [...first];
  const names = new Set(first.map(({ policy }) => policy));
  const refuse = (policy: string, message: string): void => {
    if (!names.has(policy)) refused.push(policyFailure(policy, message));
    names.add(policy);
  };
  for (const [policy, { waitsFor }] of byName) {
    const absent = waitsFor.find((other) => !byName.has(other) && !names.has(other));
    if (absent) refuse(policy, `It waits for "${absent}", which does not apply to this host.`);
  }
  for (const stopped of names) {
    for (const [policy, { waitsFor, linked }] of byName) {
      if (waitsFor.includes(stopped)) refuse(policy, `It waits for "${stopped}", which can't run.`);
      if (linked.includes(stopped) || byName.get(stopped)?.linked.includes(policy)) {
        refuse(policy, `It is linked to "${stopped}" by "after" or "notify", and that policy can't run.`);
      }
    }
  }
  return { policies: candidates.filter(({ rendered }) => !names.has(rendered.name)), refused };
}
