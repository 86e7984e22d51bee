import { DnsError } from './dns-error.ts';
import type { Reply } from './reply.ts';
import { flagBits, typeCodes } from './wire.ts';

export function refused(message: string): DnsError {
  return new DnsError('dns-refused', message);
}

export function delegated(owner: string, cut: string): DnsError {
  return refused(`${owner} is outside the zone: it belongs to ${cut}, which is a zone of its own.`);
}

/** Whether the reply says what there is at the name, or that there is nothing. */
export function isAnswer({ rcode }: Reply): boolean {
  return rcode === 'NOERROR' || rcode === 'NXDOMAIN';
}

export function requireAnswer(reply: Reply, name: string): void {
  if (isAnswer(reply)) return;
  const { rcode } = reply;
  throw refused(
    rcode === 'REFUSED' || rcode === 'NOTAUTH'
      ? `${name} is outside the zones that the server answers for (${rcode}).`
      : `The server answered ${rcode} when asked for ${name}.`,
  );
}

/** A referral, or an answer from a cache, says nothing sure about the zone. */
export function requireAuthority(reply: Reply, name: string): void {
  requireAnswer(reply, name);
  if (reply.flags & flagBits.authoritative) return;
  const cut = reply.authorities.find(({ type }) => type === typeCodes.NS)?.name;
  throw cut ? delegated(name, cut) : refused(`The server is not authoritative for ${name}.`);
}

const updateRefusals: Record<string, string> = {
  REFUSED: 'The server refused the update (REFUSED). Check what it lets this key or host change; its log says more.',
  NOTZONE: 'The name is outside the zone (NOTZONE).',
  NOTAUTH: "The server doesn't have the zone, or doesn't let this key or host change it (NOTAUTH).",
  NOTIMP: "The server doesn't take updates for the zone (NOTIMP). Is it the primary?",
};

export function requireUpdated({ rcode }: Reply): void {
  if (rcode === 'NOERROR') return;
  throw refused(updateRefusals[rcode] ?? `The server failed the update (${rcode}). Its log says why.`);
}
