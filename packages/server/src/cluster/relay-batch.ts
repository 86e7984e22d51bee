import { limits } from '@trueup/shared/limits';
import type { HostQuestion, HostReply } from '../common/host-channel.ts';

export type RelayMessage =
  | { id: string; from: string; host: string; question: HostQuestion; timeoutMs: number }
  | { id: string; answer: HostReply };

/** Many hosts are asked about the same policies, so a batch has each body once, and its messages refer to it by index. */
interface Batch {
  bodies: string[];
  /** The messages, each as JSON. The name is part of the stored format. */
  letters: string[];
}

function mapBodies(message: RelayMessage, map: (body: string) => string): RelayMessage {
  if (!('question' in message) || message.question.type !== 'preview') return message;
  return { ...message, question: { ...message.question, bodies: message.question.bodies.map(map) } };
}

/** A batch passes its limit by one message at most. */
export function packBatches(messages: RelayMessage[]): string[] {
  const batches: string[] = [];
  for (let next = 0; next < messages.length; ) {
    const places = new Map<string, string>();
    const packed: string[] = [];
    let chars = 0;
    const placeOf = (body: string): string => {
      const known = places.get(body);
      if (known !== undefined) return known;
      const place = String(places.size);
      places.set(body, place);
      chars += body.length;
      return place;
    };
    for (; next < messages.length && chars < limits.relayBatchChars; next++) {
      const text = JSON.stringify(mapBodies(messages[next] as RelayMessage, placeOf));
      packed.push(text);
      chars += text.length;
    }
    batches.push(JSON.stringify({ bodies: [...places.keys()], letters: packed } satisfies Batch));
  }
  return batches;
}

export function unpackBatch(text: string): RelayMessage[] {
  const { bodies, letters: messages } = JSON.parse(text) as Batch;
  return messages.map((message) =>
    mapBodies(JSON.parse(message) as RelayMessage, (place) => bodies[Number(place)] ?? ''),
  );
}
