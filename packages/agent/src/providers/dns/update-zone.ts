import type { DnsClient } from './client.ts';
import { caught, type DnsError } from './dns-error.ts';
import { packUpdate, type Replacement } from './pack-updates.ts';
import { refused, requireUpdated } from './refusals.ts';
import { existenceTest, type Request } from './request.ts';
import { typeCodes } from './wire.ts';

/** Sends replacements in order, each message after the reply to the one before. Returns those that failed. */
export async function updateZone(
  client: DnsClient,
  zone: string,
  replacements: Replacement[],
): Promise<Map<Replacement, DnsError>> {
  const failures = new Map<Replacement, DnsError>();
  let zoneRefusal: Promise<DnsError | undefined> | undefined;

  function send(request: Request): Promise<DnsError | undefined> {
    return client
      .ask(request)
      .then(requireUpdated)
      .then(() => undefined, caught);
  }

  /** An update that changes nothing shows whether the server would refuse any, which no splitting could mend. */
  async function isDownToARecord(error: DnsError): Promise<boolean> {
    if (error.code !== 'dns-refused') return false;
    zoneRefusal ??= send(existenceTest(zone, zone, typeCodes.SOA));
    return (await zoneRefusal)?.message !== error.message;
  }

  /** A server takes a message whole or not at all, so halving a refused one finds the records that it objects to. */
  async function sendOrSplit(request: Request, part: Replacement[]): Promise<void> {
    const error = await send(request);
    if (!error) return;
    if (part.length > 1 && (await isDownToARecord(error))) {
      const half = Math.ceil(part.length / 2);
      await sendAll(part.slice(0, half));
      await sendAll(part.slice(half));
    } else for (const replacement of part) failures.set(replacement, error);
  }

  async function sendAll(waiting: Replacement[]): Promise<void> {
    for (let first = waiting[0]; first; first = waiting[0]) {
      const { request, count } = packUpdate(zone, waiting, client.room);
      const part = waiting.splice(0, Math.max(count, 1));
      if (count > 0) await sendOrSplit(request, part);
      else failures.set(first, refused("The record set doesn't fit in one DNS message of 64 kB."));
    }
  }

  await sendAll([...replacements]);
  return failures;
}
