import type { Resource } from '@trueup/shared/protocol/catalog';
import type { FirewallSpec } from '@trueup/shared/resources/firewall';
import type { Applied, Failure, ProviderContext } from '../provider.ts';

/** The revert of an absent rule has `only`: the keys of firewalld's entries that were there, of all that it names. */
export type RuleSpec = FirewallSpec & { only?: string[] };

export type FirewallResource = Resource<RuleSpec>;

export interface ObservedRule {
  backEnd: 'nftables' | 'firewalld';
  /** The rule that Trueup last set under this label. */
  current?: RuleSpec;
  /** The keys of firewalld's entries that would go. */
  toRemove?: string[];
  /** Those of them that Trueup did not add. */
  removes?: string[];
  /** How the firewall differs from the spec, for people. */
  changes: string[];
}

export interface FirewallBackEnd {
  observe(resources: FirewallResource[], context: ProviderContext): Promise<(ObservedRule | Failure)[]>;
  apply(resources: FirewallResource[], context: ProviderContext): Promise<(Applied | Failure)[]>;
}

export interface PortRange {
  first: number;
  last: number;
  protocol: string;
}

/** Undefined for the name of a service. */
export function parsePortRange(text: string): PortRange | undefined {
  const [, first, last = first, protocol] = /^(\d+)(?:-(\d+))?\/(\w+)$/.exec(text) ?? [];
  return protocol === undefined ? undefined : { first: Number(first), last: Number(last), protocol };
}

export const formatRange = ({ first, last }: PortRange): string => (first === last ? `${first}` : `${first}-${last}`);

export const isIpv6 = (source: string): boolean => source.includes(':');

/**
 * A rule's place among all others, from 0 to 7. It rests on the rule alone, because rules come from policies that run
 * side by side: the more specific one is first, and of two that are alike, the one that refuses.
 */
export function rankOf({ from, ports, action = 'accept' }: FirewallSpec): number {
  return (from ? 0 : 4) + (ports ? 0 : 2) + (action === 'accept' ? 1 : 0);
}

export const isCatchAll = ({ from, ports }: FirewallSpec): boolean => !from && !ports;

function describeRule({ action = 'accept', ports, from, zone }: FirewallSpec): string {
  const sources = from ? from.join(', ') || 'nowhere' : 'anywhere';
  return `${action} ${ports?.join(', ') ?? 'all traffic'} from ${sources}${zone ? ` in ${zone}` : ''}`;
}

/** The line that says how the current rule differs from the spec, if it does. */
export function ruleChange(spec: FirewallSpec, current: FirewallSpec | undefined): string[] {
  const before = current && describeRule(current);
  const after = spec.state === 'absent' ? undefined : describeRule(spec);
  return before === after ? [] : [...(before ? [`- ${before}`] : []), ...(after ? [`+ ${after}`] : [])];
}
